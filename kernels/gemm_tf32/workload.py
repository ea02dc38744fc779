import numpy as np

from kernelwatch import CublasGemm, Input, Launch, Output

ROWS, DEPTH = 128, 32  # kRows and kDepth in tile.cuh


def tf32(x):
    """What the tensor cores see of a float32: its 13 low bits are dropped."""
    return (x.view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


def launch(m, n, k, loads, tile):
    stages = 2 if loads == "async" else 1
    pitch = DEPTH + 4 if tile == "padded" else DEPTH
    return Launch(
        grid=(n // ROWS, m // ROWS),
        block=128,
        dynamic_smem=stages * 2 * ROWS * pitch * 4,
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
        baseline=CublasGemm(transpose_b=True, tf32=True),
    )
