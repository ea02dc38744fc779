// What a stage of shared memory holds of A, or of B.
#pragma once

constexpr int kRows = 128;
constexpr int kDepth = 32;  // columns: a row of the tile is one 128-byte cache line

// A warp reads 16 bytes from each of eight rows at once, and those must fall in different banks.
struct alignas(128) Tile {
#ifdef SWIZZLED
  // Each row keeps its 16-byte pieces in an order of its own. WMMA cannot read this.
  float rows[kRows][kDepth];
  __device__ float* at(unsigned row, unsigned column) { return &rows[row][column ^ (row % 8 * 4)]; }
#else
  // Each row starts 16 bytes further on, so most rows straddle two lines of shared memory.
  static constexpr int kPitch = kDepth + 4;
  float rows[kRows][kPitch];
  __device__ float* at(unsigned row, unsigned column) { return &rows[row][column]; }
#endif
};

__device__ inline unsigned shared_address(void const* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}
