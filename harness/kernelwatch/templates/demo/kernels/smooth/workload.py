import numpy as np

from kernelwatch import Input, Launch, Output

WINDOW = 64


def launch(n):
    return Launch(
        grid=n // 256,
        block=256,
        args=[Input(n + WINDOW - 1), Output(n), np.int32(WINDOW)],
        reference=lambda x: np.convolve(x, np.full(WINDOW, 1 / WINDOW), "valid"),
        bytes=8 * n,
    )
