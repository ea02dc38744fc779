from kernelwatch import Input, Launch, Output


def launch(n):
    buffers = [Input(n, offset=1), Output(n)]
    return Launch(n // 1024, 256, buffers, reference=lambda x: x, bytes=8 * n)
