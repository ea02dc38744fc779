// Reverses each tile. The threads meet at an mbarrier, which lies behind the stages.
constexpr int kStages = 1;  // the workload asks for shared memory to match

extern "C" __global__ void reverse(float const* in, float* out) {
  extern __shared__ float tiles[];
  unsigned const barrier = __cvta_generic_to_shared(tiles + kStages * 1024);
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 1024;" ::"r"(barrier));
  __syncthreads();
  int const i = blockIdx.x * 1024 + threadIdx.x;
  tiles[threadIdx.x] = in[i];
  unsigned long long phase;
  asm volatile("mbarrier.arrive.shared.b64 %0, [%1];" : "=l"(phase) : "r"(barrier) : "memory");
#pragma unroll 1
  for (int tries = 0, done = 0; !done && tries < 1000000; ++tries)
    asm volatile("{ .reg .pred p; mbarrier.test_wait.shared.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(done)
                 : "r"(barrier), "l"(phase)
                 : "memory");
  out[i] = tiles[1023 - threadIdx.x];
}
