import numpy as np

from kernelwatch import DeviceCopy, Input, Launch, Output

TILE = 4096  # kTile in copy.cu


def launch(n, input):
    offset = 1 if input == "misaligned" else 0  # one float past a 256-byte boundary
    return Launch(
        grid=n // TILE,
        block=256,
        args=[Input(n, "float32", offset=offset), Output(n, "float32"), np.int32(n)],
        reference=lambda x: x,
        rtol=0,
        atol=0,
        bytes=8 * n,
        baseline=DeviceCopy(),
    )
