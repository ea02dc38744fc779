extern "C" __global__ void copy(float const* in, float* out, int n) {
  int const first = 4 * (blockIdx.x * blockDim.x + threadIdx.x);
  assert(first + 4 <= n);
  *reinterpret_cast<float4*>(out + first) = *reinterpret_cast<float4 const*>(in + first);
}
