// Loads and stores of shared and global memory, with the strides, broadcasts, swizzles and guards
// that make conflicts or waste sectors. Inline PTX keeps each as one instruction of its width.
#if WORDS == 1
#define TYPE ".f32"
#define LOADED "%0"
#define STORED "%1"
#elif WORDS == 2
#define TYPE ".v2.f32"
#define LOADED "{%0, %1}"
#define STORED "{%1, %2}"
#else
#define TYPE ".v4.f32"
#define LOADED "{%0, %1, %2, %3}"
#define STORED "{%1, %2, %3, %4}"
#endif
#define INTO(v) "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w)
#define FROM(v) "f"(v.x), "f"(v.y), "f"(v.z), "f"(v.w)

constexpr int kElements = 2048;

__device__ __forceinline__ void touch(float* tile, float const* x, float* y, int at, float& sum) {
  at = at % kElements * WORDS;
  unsigned const shared = __cvta_generic_to_shared(tile + at);
  float4 a = {}, b = {};
#ifdef GENERIC
  // The compiler cannot tell which memory these are in, since that depends on the block's size.
  float *const near = (blockDim.z == 1 ? tile : y) + at, *const far = (blockDim.z == 1 ? y : tile) + at;
  asm volatile("ld.volatile" TYPE " " LOADED ", [%4];" : INTO(a) : "l"(near));
  asm volatile("ld.volatile" TYPE " " LOADED ", [%4];" : INTO(b) : "l"(far));
  asm volatile("st.volatile" TYPE " [%0], " STORED ";" : : "l"(near), FROM(b));
  asm volatile("st.volatile" TYPE " [%0], " STORED ";" : : "l"(far), FROM(a));
#else
  asm volatile("ld.volatile.shared" TYPE " " LOADED ", [%4];" : INTO(a) : "r"(shared));
  asm volatile("ld.volatile.global" TYPE " " LOADED ", [%4];" : INTO(b) : "l"(x + at));
  asm volatile("st.volatile.shared" TYPE " [%0], " STORED ";" : : "r"(shared), FROM(b));
  asm volatile("st.volatile.global" TYPE " [%0], " STORED ";" : : "l"(y + at), FROM(a));
#endif
  sum += a.x + b.x;
}

template <bool kBypassesL1>
__device__ __forceinline__ void copy(float* tile, float const* x, int to, int from) {
  unsigned const shared = __cvta_generic_to_shared(tile + to * WORDS);
  x += from * WORDS;
  if (kBypassesL1) asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(shared), "l"(x));
  else asm volatile("cp.async.ca.shared.global [%0], [%1], %2;" : : "r"(shared), "l"(x), "n"(4 * WORDS));
}

extern "C" __global__ void patterns(float const* x, float* y, int pitch) {
  __shared__ __align__(16) float tile[kElements * WORDS];
  int const thread = threadIdx.y * blockDim.x + threadIdx.x, lane = thread % 32;
  int const row = threadIdx.y, column = threadIdx.x;
  x += blockIdx.x * kElements * WORDS;
  y += blockIdx.x * kElements * WORDS;
  float sum = 0;
#define TOUCH(at) touch(tile, x, y, at, sum)
  TOUCH(thread);
  TOUCH(thread + 1);
  TOUCH(thread + 3);
  TOUCH(127 - thread);
  TOUCH(thread * 2);
  TOUCH(thread * 3);
  TOUCH(thread * 4);
  TOUCH(thread * 6);
  TOUCH(thread * 8);
  TOUCH(thread * 16);
  TOUCH(thread * 32);
  TOUCH(thread * 33);
  TOUCH(thread / 32);
  TOUCH(thread / 2);
  TOUCH(thread / 4);
  TOUCH(thread / 8);
  TOUCH(thread / 16);
  TOUCH(thread / 2 * 2);
  TOUCH(thread / 4 * 8);
  TOUCH(thread / 8 * 32);
  TOUCH(thread / 16 * 32);
  TOUCH(lane % 2);
  TOUCH(lane % 4);
  TOUCH(lane % 8);
  TOUCH(lane % 16);
  TOUCH(lane % 2 * 32);
  TOUCH(lane % 4 * 8);
  TOUCH(lane % 8 * 32);
  TOUCH(lane % 2 + lane / 4 * 2);
  TOUCH(lane % 3);
  TOUCH(lane / 3);
  TOUCH(lane * 32 + (row ^ lane));
  TOUCH(lane * 8 + (row ^ lane % 8));
  TOUCH(column * 16 + row);
  TOUCH(column * 17 + row);
  TOUCH(row * 32 + column);
  TOUCH(row * pitch + column);
  TOUCH(column * pitch + row);
  if (lane < 16) TOUCH(thread * 2);
  if (lane < 8) TOUCH(thread);
  if (lane % 2) TOUCH(thread);
  if (lane % 4 == 0) TOUCH(thread * 4);
  if (lane == 5) TOUCH(thread);
  for (int step = 1; step < 64; step *= 2) {
    if (thread * 2 * step < 128) TOUCH(thread * 2 * step);
  }
#if WORDS == 4
#define COPY(to, from) copy<true>(tile, x, to, from), copy<false>(tile, x, to, from)
#else
#define COPY(to, from) copy<false>(tile, x, to, from)
#endif
  COPY(thread, thread);
  COPY(thread + 1, thread);
  COPY(thread + 2, thread);
  COPY(thread + 4, thread);
  COPY(thread, thread + 1);
  COPY(thread, thread + 2);
  COPY(thread + 1, thread + 1);
  COPY(thread ^ 1, thread);
  COPY(thread ^ thread / 8 % 8, thread);
  COPY(thread * 2, thread);
  COPY(thread, thread * 2);
  COPY(thread, thread * 8);
  COPY(thread / 4 * 5 + thread % 4, thread);
  COPY(thread / 4 * 6 + thread % 4, thread);
  COPY(thread, thread / 4 * 16 + thread % 4);
  COPY(thread / 4 * 5 + thread % 4, thread / 4 * 16 + thread % 4);
  COPY(thread / 16 * 17 + thread % 16, thread);
  COPY(thread % 8 * 16 + thread / 8, thread);
  asm volatile("cp.async.wait_all;");
  atomicAdd(y + lane % 4, sum);
  atomicAdd(y + thread * 8, sum);
}
