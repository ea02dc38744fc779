import numpy as np

from kernelwatch import DeviceCopy, Input, Launch, Output

SIDE = 64  # kSide in transpose.cu


def launch(m, n):
    return Launch(
        grid=(n // SIDE, m // SIDE),
        block=512,
        args=[Input((m, n), "float32"), Output((n, m), "float32"), np.int32(m), np.int32(n)],
        reference=lambda x: np.ascontiguousarray(x.T),
        rtol=0,
        atol=0,
        bytes=8 * m * n,
        baseline=DeviceCopy(),
    )
