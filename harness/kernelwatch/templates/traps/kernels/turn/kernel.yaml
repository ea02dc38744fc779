source: turn.cu
entry: turn
architectures: [sm_80, sm_90]
sizes:
  large: {n: 2048}
