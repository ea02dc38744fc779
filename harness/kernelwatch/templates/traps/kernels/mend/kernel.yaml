source: mend.cu
entry: mend
sizes:
  large: {n: 4194304}
