import axpy
import numpy as np

from kernelwatch import Input, Launch, Output


def launch(n, loads):
    def call(a, x, y, out, stream):  # cupy arrays; the stream is current already
        getattr(axpy, loads)(a, x, y, out)

    return Launch(
        call=call,
        args=[np.float32(3), Input(n, "float32"), Input(n, "float32"), Output(n, "float32")],
        reference=lambda x, y: 3 * x + y,
        atol=1e-6,
        bytes=12 * n,
    )
