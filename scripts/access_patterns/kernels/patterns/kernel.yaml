# Access patterns for scripts/bench_accesses.py. Each is an instruction of its own.
source: patterns.cu
entry: patterns
axes:
  bits:
    32: {defines: {WORDS: 1}}
    64: {defines: {WORDS: 2}}
    128: {defines: {WORDS: 4}}
  addresses:
    typed: {}
    generic: {defines: {GENERIC: 1}}
