source: scale.cu
entry: scale
axes:  # optional; the variants are the product of the axes
  asserts:
    off: {defines: {NDEBUG: 1}}
    on: {}
sizes:
  large: {n: 33554432}
