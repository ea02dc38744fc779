source: window.cu
entry: window
sizes:
  large: {rows: 64, columns: 131072}
