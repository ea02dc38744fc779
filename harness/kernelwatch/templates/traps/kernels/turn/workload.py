import numpy as np

from kernelwatch import Input, Launch, Output


def launch(n):
    args = [Input((n, n)), Output((n, n)), np.int32(n)]
    return Launch((n // 32, n // 32), 256, args, reference=np.transpose, bytes=8 * n * n)
