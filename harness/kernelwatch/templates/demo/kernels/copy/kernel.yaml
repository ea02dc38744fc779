source: copy.cu
entry: copy
axes:
  asserts:
    off: {defines: {NDEBUG: 1}}
    on: {}
sizes:
  large: {n: 33554432}
