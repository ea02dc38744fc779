// A warp's 64 x 64 of C, with the fragments loaded by ldmatrix and multiplied by mma.m16n8k8.
#pragma once
#include "tile.cuh"

// ldmatrix is made for 16-bit values, but its 8 x 8 of those is also 8 x 4 floats, one to a
// lane, just as the MMA wants them. Each eight lanes give the rows of one of four such blocks.
__device__ inline void load_blocks(unsigned (&into)[4], float const* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(into[0]), "=r"(into[1]), "=r"(into[2]), "=r"(into[3])
               : "r"(shared_address(row))
               : "memory");
}

__device__ inline void mma(float (&sum)[4], unsigned const (&a)[4], unsigned const* b) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sum[0]), "+f"(sum[1]), "+f"(sum[2]), "+f"(sum[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

struct WarpSums {
  float sums[4][8][4] = {};  // 16 x 8 each

  __device__ void add(Tile& a, Tile& b, int row, int column) {
    unsigned const lane = threadIdx.x % 32;
    // Rows that are a multiple of eight apart are laid out alike, at a fixed distance.
    constexpr int kSixteenRows = 16 * sizeof(a.rows[0]) / sizeof(float);
#pragma unroll
    for (int depth = 0; depth < kDepth; depth += 8) {
      float const* of_a = a.at(row + lane % 16, depth + lane / 16 * 4);
      float const* of_b = b.at(column + lane / 16 * 8 + lane % 8, depth + lane / 8 % 2 * 4);
      unsigned left[4][4], right[4][4];  // 16 rows of A each; two fragments of B each
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        load_blocks(left[i], of_a + i * kSixteenRows);
        load_blocks(right[i], of_b + i * kSixteenRows);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i)
#pragma unroll
        for (int step = 0; step < 8; ++step) {
          int const j = i % 2 ? 7 - step : step;  // to and fro: each MMA keeps one of its operands
          mma(sums[i][j], left[i], &right[j / 2][j % 2 * 2]);
        }
    }
  }

  __device__ void store(float* c, int n) const {
    int const lane = threadIdx.x % 32;
    c += size_t(lane / 4) * n + lane % 4 * 2;
#pragma unroll
    for (int i = 0; i < 8; ++i)  // eight rows at a time
#pragma unroll
      for (int j = 0; j < 8; ++j) {
        float const* pair = &sums[i / 2][j][i % 2 * 2];
        *reinterpret_cast<float2*>(c + size_t(8 * i) * n + 8 * j) = {pair[0], pair[1]};
      }
  }
};
