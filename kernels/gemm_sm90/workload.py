import numpy as np

from kernelwatch import CublasGemm, Input, Launch, Output

SHARED_BYTES = {"cooperative": 214016, "pingpong": 205824}  # Kernel::SharedStorageSize


def reference(a, b, bias):
    return np.maximum(a.astype(np.float32) @ b.astype(np.float32).T + bias, 0)


def launch(m, n, k, schedule):
    return Launch(
        args=[
            Input((m, k), "float16"),
            Input((n, k), "float16"),
            Input(n, "float16"),
            Output((m, n), "float16"),
            np.int32(m),
            np.int32(n),
            np.int32(k),
        ],
        dynamic_smem=SHARED_BYTES[schedule],
        reference=reference,
        # The result is rounded to FP16, and the sums are added in another order.
        rtol=1e-3,
        atol=1e-6 * k,
        flops=2 * m * n * k,
        baseline=CublasGemm(transpose_b=True),  # the product alone, with no bias and no ReLU
    )
