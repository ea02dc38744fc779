import numpy as np

from kernelwatch import CublasGemm, Input, Launch, Output


def launch(n):
    square = (n, n), "float16"
    return Launch(
        args=[Input(*square), Input(*square), Output(*square), np.int32(n)],
        reference=lambda a, b: a.astype(np.float32) @ b.astype(np.float32).T,
        flops=2 * n**3,
        baseline=CublasGemm(transpose_b=True),
    )
