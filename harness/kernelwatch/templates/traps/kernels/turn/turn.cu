// Transposes 32 x 32 tiles. Each of 256 threads fetches kVector floats by cp.async.
constexpr int kVector = 4;

extern "C" __global__ void turn(float const* in, float* out, int n) {
  __shared__ alignas(16) float tile[32][32];
  in += blockIdx.y * 32 * n + blockIdx.x * 32;
  out += blockIdx.x * 32 * n + blockIdx.y * 32;
  int const row = threadIdx.x / (32 / kVector), column = threadIdx.x % (32 / kVector) * kVector;
  unsigned const target = __cvta_generic_to_shared(&tile[row][column]);
  asm volatile("cp.async.ca.shared.global [%0], [%1], %2; cp.async.wait_all;" ::"r"(target),
               "l"(in + row * n + column), "n"(4 * kVector)
               : "memory");
  __syncthreads();
  int const across = threadIdx.x % 32, first = threadIdx.x / 32;
#pragma unroll
  for (int down = 0; down < 32; down += 8)
    out[(first + down) * n + across] = tile[across][first + down];
}
