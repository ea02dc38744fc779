import numpy as np

from kernelwatch import Input, Launch, Output

TILE = 128  # kRows in gemm.cu


def tf32(x):
    """What the tensor cores see of a float32: its 13 low bits are dropped."""
    return (x.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


def launch(m, n, k, **axes):
    return Launch(
        grid=(n // TILE, m // TILE),
        block=128,
        args=[
            Input((m, k), "float32"),
            Input((n, k), "float32"),
            Output((m, n), "float32"),
            np.int32(m),
            np.int32(n),
            np.int32(k),
        ],
        reference=lambda a, b: tf32(a) @ tf32(b).T,
        # With the inputs truncated alike, only the rounding of the sums differs.
        rtol=1e-4,
        atol=1e-6 * k,
        flops=2 * m * n * k,
    )
