framework: cupy
# include_dirs: [python]  # where workload.py imports from, besides its folder, the root and src/
axes:
  loads:  # each value reaches launch() by name
    scalar: {}
    vector: {}
sizes:
  large: {n: 33554432}
