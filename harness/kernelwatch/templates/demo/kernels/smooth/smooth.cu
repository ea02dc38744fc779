// out[i] is the mean of `window` values, from in[i] on.
constexpr int kSums = 8;  // independent partial sums, a register each

extern "C" __global__ void smooth(float const* in, float* out, int window) {
  int const i = blockIdx.x * blockDim.x + threadIdx.x;
  float sums[kSums] = {};
#pragma unroll 1
  for (int done = 0; done < window; done += kSums) {
#pragma unroll
    for (int j = 0; j < kSums; ++j) sums[j] += in[i + done + j];
  }
  float total = 0;
#pragma unroll
  for (int j = 0; j < kSums; ++j) total += sums[j];
  out[i] = total / window;
}
