"""out = a * x + y, as any CuPy script would have it. Nothing here knows of kernelwatch."""

import cupy

BLOCK = 256

SCALAR = cupy.RawKernel(
    r"""
extern "C" __global__ void axpy(float a, float const* x, float const* y, float* out, int n) {
  int const i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = a * x[i] + y[i];
}
""",
    "axpy",
)

PACKED = cupy.RawModule(
    code=r"""
template <int kWidth>
struct alignas(4 * kWidth) Pack { float at[kWidth]; };

template <int kWidth>
__global__ void axpy(float a, Pack<kWidth> const* x, Pack<kWidth> const* y, Pack<kWidth>* out,
                     int n) {
  int const i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n / kWidth) return;
  Pack<kWidth> const left = x[i];
  Pack<kWidth> right = y[i];
  for (int j = 0; j < kWidth; ++j) right.at[j] += a * left.at[j];
  out[i] = right;
}
""",
    options=("-std=c++17",),
    name_expressions=["axpy<1>", "axpy<4>"],
)


def scalar(a, x, y, out):
    SCALAR((-(-x.size // BLOCK),), (BLOCK,), (a, x, y, out, cupy.int32(x.size)))


def vector(a, x, y, out, width=4):
    kernel = PACKED.get_function(f"axpy<{width}>")
    kernel((-(-x.size // (BLOCK * width)),), (BLOCK,), (a, x, y, out, cupy.int32(x.size)))
