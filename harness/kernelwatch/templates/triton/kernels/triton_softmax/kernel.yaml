framework: triton
# include_dirs: [python]  # where workload.py imports from, besides its folder, the root and src/
axes:
  warps:  # each value reaches launch() by name, as a string
    4: {}
    8: {}
sizes:
  large: {rows: 8192, columns: 4096}
