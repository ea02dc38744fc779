// C (m x n) = A (m x k) times the transpose of B (n x k), all row-major.
// A block computes 128 x 128 of C, and each of its four warps a quarter of that.
#include <mma.h>

using namespace nvcuda::wmma;

constexpr int kThreads = 128;
constexpr int kRows = 128;  // of A and of B in a tile
constexpr int kDepth = 16;  // columns in a tile
// Padded, so that the eight rows that a warp reads together fall in different banks.
constexpr int kPitch = kDepth + 4;
constexpr int kFragments = 4;  // 16 x 16 each, along both sides of a warp's 64 x 64

using Tile = float[kRows][kPitch];
using Sums = fragment<accumulator, 16, 16, 8, float>[kFragments][kFragments];

__device__ void load_tile(Tile& tile, float const* from, int k) {
  constexpr int kPerRow = kDepth / 4;
#pragma unroll
  for (int pass = 0; pass < kRows * kPerRow / kThreads; ++pass) {
    unsigned const piece = pass * kThreads + threadIdx.x;
    unsigned const row = piece / kPerRow, column = piece % kPerRow * 4;
    float const* source = from + row * k + column;
    float* target = &tile[row][column];
#ifdef ASYNC_LOADS
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(
                     static_cast<unsigned>(__cvta_generic_to_shared(target))),
                 "l"(source)
                 : "memory");
#else
    *reinterpret_cast<float4*>(target) = *reinterpret_cast<float4 const*>(source);
#endif
  }
}

// The tensor cores ignore the 13 low bits of each float, so nothing is rounded here.
__device__ void multiply(Sums& sums, Tile const& a, Tile const& b, int row, int column) {
#pragma unroll
  for (int depth = 0; depth < kDepth; depth += 8) {
    fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> left[kFragments];
    fragment<matrix_b, 16, 16, 8, precision::tf32, col_major> right[kFragments];
#pragma unroll
    for (int i = 0; i < kFragments; ++i) {
      load_matrix_sync(left[i], &a[row + 16 * i][depth], kPitch);
      load_matrix_sync(right[i], &b[column + 16 * i][depth], kPitch);
    }
#pragma unroll
    for (int i = 0; i < kFragments; ++i)
#pragma unroll
      for (int j = 0; j < kFragments; ++j) mma_sync(sums[i][j], left[i], right[j], sums[i][j]);
  }
}

extern "C" __global__ void __launch_bounds__(kThreads)
gemm(float const* a, float const* b, float* c, int m, int n, int k) {
  assert(blockDim.x == kThreads);
  assert(m % kRows == 0 && n % kRows == 0 && k % kDepth == 0);

  int const warp = threadIdx.x / 32;
  int const row = warp / 2 * 64, column = warp % 2 * 64;
  a += size_t(blockIdx.y) * kRows * k;
  b += size_t(blockIdx.x) * kRows * k;
  c += size_t(blockIdx.y * kRows + row) * n + blockIdx.x * kRows + column;

  Sums sums;
#pragma unroll
  for (int i = 0; i < kFragments; ++i)
#pragma unroll
    for (int j = 0; j < kFragments; ++j) fill_fragment(sums[i][j], 0.0f);

#ifdef ASYNC_LOADS
  // Two stages: the next pair of tiles is on its way while this pair is multiplied.
  __shared__ alignas(32) Tile a_tiles[2], b_tiles[2];
  load_tile(a_tiles[0], a, k);
  load_tile(b_tiles[0], b, k);
  for (int done = 0, stage = 0; done < k; done += kDepth, stage ^= 1) {
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    if (done + kDepth < k) {
      load_tile(a_tiles[stage ^ 1], a + done + kDepth, k);
      load_tile(b_tiles[stage ^ 1], b + done + kDepth, k);
    }
    multiply(sums, a_tiles[stage], b_tiles[stage], row, column);
  }
#else
  // One stage: load, then multiply. The block's tensor cores idle during every load.
  __shared__ alignas(32) Tile a_tile, b_tile;
  for (int done = 0; done < k; done += kDepth) {
    load_tile(a_tile, a + done, k);
    load_tile(b_tile, b + done, k);
    __syncthreads();
    multiply(sums, a_tile, b_tile, row, column);
    __syncthreads();
  }
#endif

#pragma unroll
  for (int i = 0; i < kFragments; ++i)
#pragma unroll
    for (int j = 0; j < kFragments; ++j)
      store_matrix_sync(c + size_t(16 * i) * n + 16 * j, sums[i][j], n, mem_row_major);
}
