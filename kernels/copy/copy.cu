// Each block moves one tile from global memory to shared memory and back out.
#include <cute/tensor.hpp>

using namespace cute;

constexpr int kThreads = 256;
constexpr int kVector = 4;  // adjacent floats per thread: 128 bits, if the atom uses them
constexpr int kTile = 4096;

#if defined(COPY_DEFAULT)
// CuTe's choice when none is named. It assumes nothing about alignment.
using Load = DefaultCopy;
#elif defined(COPY_UNIVERSAL)
// One plain assignment per float.
using Load = UniversalCopy<float>;
#elif defined(COPY_VECTOR128)
// A promise that both sides are 16-byte aligned, which allows 128-bit accesses.
using Load = AutoVectorizingCopyWithAssumedAlignment<128>;
#elif defined(COPY_ASYNC)
// cp.async: straight into shared memory, past the registers. It needs a wait.
using Load = SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>;
#endif

// The way out is the same in every variant, so the axis measures the way in alone.
using Store = AutoVectorizingCopyWithAssumedAlignment<128>;

template <class Operation, class From, class To>
__device__ void copy_tile(From const& from, To& to) {
  auto tiled = make_tiled_copy(Copy_Atom<Operation, float>{}, Layout<Int<kThreads>>{},
                               Layout<Int<kVector>>{});
  auto mine = tiled.get_slice(threadIdx.x);
  copy(tiled, mine.partition_S(from), mine.partition_D(to));
}

extern "C" __global__ void __launch_bounds__(kThreads)
tile_copy(float const* in, float* out, int n) {
  int const first = blockIdx.x * kTile;
  assert(blockDim.x == kThreads);
  assert(first + kTile <= n);

  __shared__ alignas(16) float staging[kTile];
  auto source = make_tensor(make_gmem_ptr(in + first), Layout<Int<kTile>>{});
  auto shared = make_tensor(make_smem_ptr(staging), Layout<Int<kTile>>{});
  auto target = make_tensor(make_gmem_ptr(out + first), Layout<Int<kTile>>{});

  copy_tile<Load>(source, shared);
#if defined(COPY_ASYNC) || (defined(AUTOMATIC_COPIES_ARE_ASYNC) && !defined(COPY_UNIVERSAL))
  // CUTLASS 3.5.1 turns the default and the 128-bit atom into cp.async unasked. 4.2 does not.
  cp_async_fence();
  cp_async_wait<0>();
#endif
  __syncthreads();
  copy_tile<Store>(shared, target);
}
