source: matmul.cu
entry: matmul
sizes:
  large: {n: 1024}
