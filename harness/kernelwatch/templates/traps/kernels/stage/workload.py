from kernelwatch import Input, Launch, Output


def launch(n):
    return Launch(n // 1024, 256, [Input(n), Output(n)], reference=lambda x: x, bytes=8 * n)
