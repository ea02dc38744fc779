// C (m x n) = A (m x k) times the transpose of B (n x k), all row-major.
// A block computes 128 x 128 of C, and each of its four warps a quarter of that.
#ifdef WMMA
#include "wmma.cuh"
#else
#include "handwritten.cuh"
#endif

using Index = INDEX;  // of offsets into A and B

constexpr int kThreads = 128;

struct Stage {
  Tile a, b;
};

__device__ void load_tile(Tile& tile, float const* matrix, Index first_row, Index done, Index k) {
  constexpr int kPerRow = kDepth / 4, kRowsPerPass = kThreads / kPerRow;
  unsigned const row = threadIdx.x / kPerRow, column = threadIdx.x % kPerRow * 4;
#pragma unroll
  for (int down = 0; down < kRows; down += kRowsPerPass) {
    float const* source = matrix + ((first_row + Index(row + down)) * k + done + Index(column));
    float* target = tile.at(row + down, column);
#ifdef ASYNC_LOADS
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(target)),
                 "l"(source));
#else
    *reinterpret_cast<float4*>(target) = *reinterpret_cast<float4 const*>(source);
#endif
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
gemm(float const* a, float const* b, float* c, int m, int n, int k) {
  assert(blockDim.x == kThreads);
  assert(m % kRows == 0 && n % kRows == 0 && k % kDepth == 0);

  extern __shared__ Stage stages[];
  int const top = blockIdx.y * kRows, left = blockIdx.x * kRows;
  int const warp = threadIdx.x / 32, row = warp / 2 * 64, column = warp % 2 * 64;
  auto load = [&](Stage& stage, Index done) {
    load_tile(stage.a, a, top, done, k);
    load_tile(stage.b, b, left, done, k);
  };
  WarpSums sums;

#ifdef ASYNC_LOADS
  // Two stages: the next pair of tiles is on its way while this pair is multiplied.
  load(stages[0], 0);
  int now = 0;
#pragma unroll 1
  for (Index done = 0; done < k; done += kDepth, now ^= 1) {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    if (done + kDepth < k) load(stages[now ^ 1], done + kDepth);
    sums.add(stages[now].a, stages[now].b, row, column);
  }
#else
  // One stage: load, then multiply. The block's tensor cores idle during every load.
#pragma unroll 1
  for (Index done = 0; done < k; done += kDepth) {
    load(stages[0], done);
    __syncthreads();
    sums.add(stages[0].a, stages[0].b, row, column);
    __syncthreads();
  }
#endif

  sums.store(c + size_t(top + row) * n + left + column, n);
}
