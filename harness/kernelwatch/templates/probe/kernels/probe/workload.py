from kernelwatch import Input, Launch, Output


def launch(n):
    return Launch(
        grid=n // 1024, block=256, args=[Input(n), Output(n)], reference=lambda x: x, bytes=8 * n
    )
