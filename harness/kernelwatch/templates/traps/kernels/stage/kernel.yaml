source: stage.cu
entry: stage
headers: [nvidia-cutlass==4.2.0.0]
sizes:
  large: {n: 4194304}
