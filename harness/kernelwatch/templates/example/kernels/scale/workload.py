import numpy as np

from kernelwatch import Input, Launch, Output


def launch(n, **axes):  # the size's values, and each axis's value by name
    return Launch(
        grid=(n + 255) // 256,
        block=256,
        args=[Input(n, "float32"), Output(n, "float32"), np.int32(n)],
        reference=lambda x: 2 * x,  # inputs in order -> outputs
        bytes=8 * n,  # or flops=...
    )
