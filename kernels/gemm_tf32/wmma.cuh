// A warp's 64 x 64 of C, through the WMMA API: the compiler chooses the loads and the MMA shape.
#pragma once
#include <mma.h>

#include "tile.cuh"

namespace wmma = nvcuda::wmma;

struct WarpSums {
  wmma::fragment<wmma::accumulator, 16, 16, 8, float> sums[4][4];

  __device__ WarpSums() {
#pragma unroll
    for (int i = 0; i < 16; ++i) wmma::fill_fragment(sums[i / 4][i % 4], 0.0f);
  }

  // The tensor cores ignore the 13 low bits of each float, so nothing is rounded here.
  __device__ void add(Tile& a, Tile& b, int row, int column) {
#pragma unroll
    for (int depth = 0; depth < kDepth; depth += 8) {
      wmma::fragment<wmma::matrix_a, 16, 16, 8, wmma::precision::tf32, wmma::row_major> left[4];
      wmma::fragment<wmma::matrix_b, 16, 16, 8, wmma::precision::tf32, wmma::col_major> right[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        wmma::load_matrix_sync(left[i], a.at(row + 16 * i, depth), Tile::kPitch);
        wmma::load_matrix_sync(right[i], b.at(column + 16 * i, depth), Tile::kPitch);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i)
#pragma unroll
        for (int j = 0; j < 4; ++j) wmma::mma_sync(sums[i][j], left[i], right[j], sums[i][j]);
    }
  }

  __device__ void store(float* c, int n) const {
#pragma unroll
    for (int i = 0; i < 4; ++i)
#pragma unroll
      for (int j = 0; j < 4; ++j)
        wmma::store_matrix_sync(c + size_t(16 * i) * n + 16 * j, sums[i][j], n,
                                wmma::mem_row_major);
  }
};
