import numpy as np

from kernelwatch import Input, Launch, Output


def launch(n):
    buffers = [Input(n), Output(n), np.int32(n)]
    return Launch(grid=n // 1024, block=256, args=buffers, reference=lambda x: x, bytes=8 * n)
