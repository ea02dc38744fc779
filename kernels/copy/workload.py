import numpy as np

from kernelwatch import Input, Launch, Output

TILE = 4096  # kTile in copy.cu


def launch(n, **axes):
    return Launch(
        grid=n // TILE,
        block=256,
        args=[Input(n, "float32"), Output(n, "float32"), np.int32(n)],
        reference=lambda x: x,
        rtol=0,
        atol=0,
        bytes=8 * n,
    )
