// C = A B, in 16 x 16 tiles of shared memory.
extern "C" __global__ void matmul(float const* a, float const* b, float* c, int n) {
  __shared__ float left[16][16], right[16][16];
  int const x = threadIdx.x, y = threadIdx.y;
  int const row = blockIdx.y * 16 + y, column = blockIdx.x * 16 + x;
  float sum = 0;
#pragma unroll 1
  for (int done = 0; done < n; done += 16) {
    left[y][x] = a[row * n + done + x];
    right[y][x] = b[(done + y) * n + column];
    __syncthreads();
#pragma unroll 16
    for (int k = 0; k < 16; ++k) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}
