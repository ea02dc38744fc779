# C = A B^T on the tensor cores in TF32. The `loads` axis is how tiles reach shared memory.
source: gemm.cu
entry: gemm
axes:
  loads:
    sync: {}
    async: {defines: {ASYNC_LOADS: 1}}
  asserts:
    off: {defines: {NDEBUG: 1}}
    on: {}
sizes:
  small: {m: 512, n: 512, k: 256}
  large: {m: 4096, n: 4096, k: 4096}
