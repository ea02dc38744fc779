// `in` is a view that starts one float into its allocation.
extern "C" __global__ void shift(float const* in, float4* out) {
  int const i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = {in[4 * i], in[4 * i + 1], in[4 * i + 2], in[4 * i + 3]};
}
