source: hopper.cu
launcher: hopper
architectures: [sm_90a]
headers: [nvidia-cutlass==4.2.0.0]
options: [--expt-relaxed-constexpr]
defines: {NDEBUG: 1}
sizes:
  large: {n: 4096}
