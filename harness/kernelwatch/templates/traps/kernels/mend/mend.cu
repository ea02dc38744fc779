// Copies samples. A missing one, which is rare, becomes the mean of its 32 donors.
extern "C" __global__ void __launch_bounds__(256, 1)
mend(float const* in, int const* donors, float* out, int n) {
  int const i = blockIdx.x * blockDim.x + threadIdx.x;
  float value = in[i];
  if (isnan(value)) {
    value = 0;
    // An assert might stop the thread, so no load is moved ahead of one.
#pragma unroll
    for (int j = 0; j < 32; ++j) {
      int const donor = i ^ donors[j];
      assert(donor < n);
      value += in[donor] / 32;
    }
  }
  out[i] = value;
}
