import numpy as np

from kernelwatch import Input, Launch, Output


def reference(x):
    return np.stack([(x[lag:] * x[: len(x) - lag]).sum(0) for lag in range(32)])


def launch(rows, columns):
    args = [Input((rows, columns)), Output((32, columns)), np.int32(rows)]
    flops = 2 * 32 * rows * columns
    return Launch(columns // 256, 256, args, reference=reference, atol=1e-4, flops=flops)
