// The autocorrelation of each column at 32 lags. The last 32 rows, and the sums, are in registers.
extern "C" __global__ void __launch_bounds__(256) window(float const* in, float* out, int rows) {
  int const columns = gridDim.x * blockDim.x, column = blockIdx.x * blockDim.x + threadIdx.x;
  float recent[32] = {}, sums[32] = {};
#pragma unroll 1
  for (int row = 0; row < rows; ++row) {
#pragma unroll
    for (int lag = 31; lag > 0; --lag) recent[lag] = recent[lag - 1];
    recent[0] = in[row * columns + column];
#pragma unroll
    for (int lag = 0; lag < 32; ++lag) sums[lag] += recent[0] * recent[lag];
  }
#pragma unroll
  for (int lag = 0; lag < 32; ++lag) out[lag * columns + column] = sums[lag];
}
