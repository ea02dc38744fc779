extern "C" __global__ void scale(float const* in, float* out, int n) {
  assert(n > 0);
  int const i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 2 * in[i];
}
