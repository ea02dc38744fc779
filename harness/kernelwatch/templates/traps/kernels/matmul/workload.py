import numpy as np

from kernelwatch import Input, Launch, Output


def launch(n):
    args = [Input((n, n)), Input((n, n)), Output((n, n)), np.int32(n)]
    return Launch(
        (n // 16, n // 16), (16, 16), args, reference=np.matmul, atol=1e-3, flops=2 * n**3
    )
