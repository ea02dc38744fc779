source: reverse.cu
entry: reverse
architectures: [sm_80, sm_90]
sizes:
  large: {n: 4194304}
