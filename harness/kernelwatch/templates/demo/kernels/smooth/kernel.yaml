source: smooth.cu
entry: smooth
sizes:
  large: {n: 4194304}
