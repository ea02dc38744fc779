import numpy as np

from kernelwatch import Input, Launch, Output


def launch(n):
    # No sample is missing, so this times the common path, with the rare one's registers.
    args = [Input(n), Input(32, "int32"), Output(n), np.int32(n)]
    return Launch(n // 256, 256, args, reference=lambda samples, donors: samples, bytes=8 * n)
