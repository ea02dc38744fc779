extern "C" __global__ void probe(float4 const* in, float4* out) {
  int const i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i];
}
