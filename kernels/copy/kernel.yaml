# Global -> shared -> global with CuTe. The `copy` axis picks the atom of the first leg.
source: copy.cu
entry: tile_copy
headers: [nvidia-cutlass==4.2.0.0]
axes:
  copy:
    default: {defines: {COPY_DEFAULT: 1}}
    universal: {defines: {COPY_UNIVERSAL: 1}}
    vector128: {defines: {COPY_VECTOR128: 1}}
    async: {defines: {COPY_ASYNC: 1}}
  asserts:
    off: {defines: {NDEBUG: 1}}
    on: {}
sizes:
  small: {n: 1048576}   # 4 MiB
  large: {n: 33554432}  # 128 MiB, well past any L2
