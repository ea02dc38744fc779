source: shift.cu
entry: shift
sizes:
  large: {n: 4194304}
