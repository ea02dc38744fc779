// Each block moves one tile through shared memory, with CuTe's default copy.
#include <cute/tensor.hpp>

using namespace cute;

extern "C" __global__ void stage(float const* in, float* out) {
  __shared__ float staging[1024];
  auto tiled = make_tiled_copy(Copy_Atom<DefaultCopy, float>{}, Layout<_256>{}, Layout<_1>{});
  auto mine = tiled.get_slice(threadIdx.x);
  auto source = make_tensor(make_gmem_ptr(in + blockIdx.x * 1024), Layout<_1024>{});
  auto shared = make_tensor(make_smem_ptr(staging), Layout<_1024>{});
  copy(tiled, mine.partition_S(source), mine.partition_D(shared));
  __syncthreads();
  out += blockIdx.x * 1024 + threadIdx.x;
  for (int i = 0; i < 1024; i += 256) out[i] = staging[i + threadIdx.x];
}
