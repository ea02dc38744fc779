# CUTLASS's warp-specialized Hopper GEMM in FP16, with a bias and a ReLU in its epilogue.
source: gemm.cu
launcher: gemm_bias_relu
architectures: [sm_90a]
headers: [nvidia-cutlass==4.2.0.0]
options: [--expt-relaxed-constexpr]
axes:
  schedule:
    cooperative: {}
    pingpong: {defines: {PINGPONG: 1}}
  asserts:
    off: {defines: {NDEBUG: 1}}
    on: {known_hazards: [wgmma-serialized]}  # which is what this axis is here to measure
sizes:
  small: {m: 1024, n: 1024, k: 512}
  large: {m: 4096, n: 4096, k: 4096}
