"""Edits that slow a kernel down in a classic way, and harmless ones that resemble them."""

from support.edits import Edit

PREAMBLE = """
#include <mma.h>
#define IO float const* __restrict__ x, float* __restrict__ y
#define T threadIdx.x
#define ROLLED _Pragma("unroll 1")
#define UNROLLED _Pragma("unroll")
__device__ unsigned at(void const* p) { return __cvta_generic_to_shared(p); }
__device__ void copy16(void* to, void const* from) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(at(to)), "l"(from) : "memory");
}
__device__ void commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int N> __device__ void wait() {
  asm volatile("cp.async.wait_group %0;" :: "n"(N) : "memory");
}
"""
TRANSPOSE = """__global__ void K(IO, int n) {
  __shared__ float tile[32][33];
  int column = blockIdx.x * 32 + threadIdx.x, row = blockIdx.y * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8) tile[threadIdx.y + j][threadIdx.x] = x[(row + j) * n + column];
  __syncthreads();
  column = blockIdx.y * 32 + threadIdx.x, row = blockIdx.x * 32 + threadIdx.y;
  for (int j = 0; j < 32; j += 8) y[(row + j) * n + column] = tile[threadIdx.x][threadIdx.y + j];
}"""
SWIZZLE = """__global__ void K(float4 const* x, float* y, int n) {
  __shared__ float4 tile[32][8];
  tile[T / 8][(T % 8) ^ (T / 8 % 8)] = x[T];
  __syncthreads();
  float sum = 0;
  ROLLED for (int k = 0; k < n; ++k) {
    float4 v = tile[T % 32][(k & 7) ^ (T & 7)];
    sum += v.x * v.y + v.z * v.w;
  }
  y[T] = sum;
}"""
# WMMA's loads of TF32 are generic. Padding helps them, and costs the wide stores a 2-way conflict.
WMMA = """__global__ void K(float4 const* x, float* y, int n) {
  using namespace nvcuda::wmma;
  constexpr int kPitch = 20;
  __shared__ alignas(32) float tile[64][kPitch];
  fragment<matrix_a, 16, 16, 8, precision::tf32, row_major> a;
  fragment<matrix_b, 16, 16, 8, precision::tf32, col_major> b;
  fragment<accumulator, 16, 16, 8, float> c;
  fill_fragment(c, 0);
  ROLLED for (int k = 0; k < n; ++k) {
    *(float4*)&tile[T / 4][T % 4 * 4] = x[k * 256 + T];
    __syncthreads();
    load_matrix_sync(a, &tile[T / 64 * 16][0], kPitch);
    load_matrix_sync(b, &tile[T / 64 * 16][8], kPitch);
    mma_sync(c, a, b, c);
    __syncthreads();
  }
  store_matrix_sync(y + T / 32 * 256, c, 16, mem_row_major);
}"""
# With tiles of 8, the loads of `b` have a 2-way conflict, and each feeds twice the arithmetic.
REGISTER_TILES = """__global__ void K(IO, int n) {
  constexpr int kTile = 4;
  __shared__ alignas(16) float a[16][128], b[16][128];
  a[T / 128][T % 128] = x[T], b[T / 128][T % 128] = x[T + 256];
  __syncthreads();
  float sums[kTile][kTile] = {}, total = 0;
  ROLLED for (int k = 0; k < n; ++k)
    UNROLLED for (int i = 0; i < kTile; ++i) UNROLLED for (int j = 0; j < kTile; ++j)
      sums[i][j] += a[k & 15][T / 16 * kTile + i] * b[k & 15][T % 16 * kTile + j];
  UNROLLED for (int i = 0; i < kTile * kTile; ++i) total += sums[i / kTile][i % kTile];
  y[T] = total;
}"""
TREE = """__global__ void K(IO) {
  __shared__ float s[256];
  s[T] = x[blockIdx.x * 256 + T];
  __syncthreads();
  ROLLED for (unsigned d = 1; d < 256; d *= 2) {
    if (T < 128 / d) s[T] += s[T + 128 / d];
    __syncthreads();
  }
  if (!T) y[blockIdx.x] = s[0];
}""".replace("128 / d", "(128 >> __ffs(d) - 1)")
IN_ORDER = "if (T < (128 >> __ffs(d) - 1)) s[T] += s[T + (128 >> __ffs(d) - 1)];"
MAP = """__global__ void K(IO, int const* __restrict__ to, int n, int m) {
  int i = blockIdx.x * blockDim.x + T;
  if (i < n) y[i] = 2 * x[i];
}"""
SUM = """__global__ void K(IO, int n, int m) {
  float sum = 0;
  for (int i = blockIdx.x * blockDim.x + T; i < n; i += gridDim.x * blockDim.x)
    sum += x[i];
  atomicAdd(y, sum);
}"""
MATRIX = """__global__ void K(IO, int n) {
  int row = blockIdx.y * blockDim.y + threadIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  y[row * n + column] = 2 * x[row * n + column];
}"""
CHUNKS = """__global__ void K(IO) {
  float sum = 0;
  ROLLED for (int k = 0; k < 64; ++k)
    sum += x[blockIdx.x * 16384 + k * 256 + T];
  y[blockIdx.x * 256 + T] = sum;
}"""
FILTER = """__constant__ float taps[256];
__global__ void K(IO, int n) {
  float sum = 0;
  ROLLED for (int k = 0; k < n; ++k)
    sum += x[k * 256 + T] * taps[k & 255];
  y[T] = sum;
}"""
FORK = """__global__ void K(IO) {
  float v = x[T];
  if (T / 32 % 2) {
    UNROLLED for (int k = 0; k < 40; ++k) v = v * v + k;
  } else {
    UNROLLED for (int k = 0; k < 40; ++k) v = __sinf(v) * 3;
  }
  y[T] = v;
}"""
COUNT = """__global__ void K(int const* __restrict__ key, int* counts, int* places) {
  int i = blockIdx.x * blockDim.x + T;
  atomicAdd(counts + key[i], 1);
}"""
ADD = "atomicAdd(counts + key[i], 1);"
HISTOGRAM = """__global__ void K(int const* __restrict__ key, float* y, int n) {
  __shared__ int bins[256];
  bins[T] = 0;
  __syncthreads();
  for (int i = T; i < n; i += 256) atomicAdd(bins + key[i], 1);
  __syncthreads();
  y[T] = bins[T];
}"""
PUBLISH = """__global__ void K(IO, int n) {
  ROLLED for (int i = T; i < n; i += 256) {
    y[i] = x[i];
    __threadfence_block();
  }
}"""
PIPELINE = """__global__ void K(float4 const* x, float* y, int n) {
  __shared__ float4 stage[2][256];
  float sum = 0;
  copy16(&stage[0][T], x + T); commit();
  ROLLED for (int t = 0; t < n; ++t) {
    wait<0>(); copy16(&stage[t + 1 & 1][T], x + t * 256 + 256 + T); commit();
    float4 v = stage[t & 1][T];
    sum += v.x * v.y + v.z * v.w;
  }
  y[T] = sum;
}"""
ISSUE = "copy16(&stage[t + 1 & 1][T], x + t * 256 + 256 + T); commit();"
STREAM = """__global__ void K(IO, int n) {
  ROLLED for (int i = T; i < n; i += 1024) {
    UNROLLED for (int k = 0; k < 4; ++k) y[i + 256 * k] = 3 * x[i + 256 * k];
  }
}"""
FRAGMENTS = """__global__ void K(uint4 const* x, uint4* y) {
  __shared__ uint4 tile[256][3];
  tile[T][0] = x[T];
  __syncthreads();
  uint4 r;
  asm volatile(X4 : "=r"(r.x), "=r"(r.y), "=r"(r.z), "=r"(r.w) : "r"(at(tile[T])));
  y[T] = r;
}""".replace("X4", '"ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"')
TWO_HALVES = """x2.shared.b16 {%0,%1}, [%4]; \\
ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%2,%3}, [%4+768];"""
SELECT = """__global__ void K(IO, int n) {
  float a[128];
  UNROLLED for (int k = 0; k < 128; ++k) a[k] = x[T + 256 * k];
  a[3] += 1;
  float sum = a[5];
  ROLLED for (int k = 0; k < n; ++k) sum = sum * x[T + k] + 1;
  y[T] = sum + a[0] * a[1] * a[2] * a[4] * a[5] * a[6] * a[7];
}"""
TABLE = """struct Table { float const* from; float* to; };
__global__ void K(Table table, Table const* other, int n) {
  __shared__ float s[256];
  s[T] = n;
  __syncthreads();
  float const* from = table.from;
  float sum = s[T ^ 1];
  ROLLED for (int i = T; i < n; i += 256) sum += from[i];
  table.to[T] = sum;
}"""
ROUNDS = """__global__ void K(unsigned* y) {
  unsigned v = y[T];
  ROLLED for (unsigned i = 0; i < 1400; ++i) v = (v ^ v >> 9) * 77777u + i;
  y[T] = v;
}"""
CALLEE = """__device__ __forceinline__ float step(float const* x, int i) {
  float a = x[i] * x[i + 256];
  return a + x[i + 512] * x[i + 768];
}
__global__ void K(float const* x, float* y, int n) {
  float sum = 0;
  ROLLED for (int i = T; i < n; i += 2048) sum += step(x, i) * step(x, i + 1024);
  y[T] = sum;
}"""
BATCH = """__global__ void K(IO, int n) {
  ROLLED for (int i = T; i < n; i += 2048) {
    float v[8];
    UNROLLED for (int k = 0; k < 8; ++k) v[k] = x[i + 256 * k];
    UNROLLED for (int k = 0; k < 8; ++k) y[i + 256 * k] = 3 * v[k];
  }
}""".replace("IO", "float const* x, float* y")
HERE = r" at k\.cu:\d+"

EDITS = {
    "padding": Edit(TRANSPOSE, "[33]", "[32]", f"shared loads{HERE} now have 32-way bank"),
    "even_padding": Edit(TRANSPOSE, "[33]", "[36]", f"shared loads{HERE} now have 4-way bank"),
    "odd_padding": Edit(TRANSPOSE, "[33]", "[37]", None),
    "swizzle": Edit(SWIZZLE, "(k & 7) ^ (T & 7)", "k & 7", f"shared loads{HERE} now have 8-way"),
    "rotation": Edit(SWIZZLE, "(k & 7) ^ (T & 7)", "(k + T) & 7", None),
    "strided_tree": Edit(
        TREE, IN_ORDER, "if (2 * d * T < 256) s[2 * d * T] += s[2 * d * T + d];", "up to 8-way bank"
    ),
    "sparse_tree": Edit(TREE, IN_ORDER, "if (!(T & 2 * d - 1)) s[T] += s[T + d];", "now diverge"),
    "fields": Edit(MAP, "x[i]", "x[3 * i]", f"global loads{HERE} are no longer coalesced.* 12"),
    "scattered": Edit(MAP, "y[i]", "y[i * 64]", f"global stores{HERE} .* 32 sectors a request"),
    "reversed": Edit(MAP, "x[i]", "x[n - 1 - i]", None),
    "shifted": Edit(MAP, "x[i]", "x[i + 1]", None),
    "stride_argument": Edit(MAP, "x[i]", "x[i * m]", None),
    "gather": Edit(MAP.replace("2 *", "to[i] *"), "to[i] * x[i]", "x[to[i]]", None),
    "own_chunk": Edit(CHUNKS, "k * 256 + T", "T * 64 + k", "no longer coalesced: they take 32"),
    "transposed": Edit(MATRIX, "row * n + column", "column * n + row", "now step by argument 3"),
    "lane_taps": Edit(FILTER, "taps[k", "taps[k + T", f"constant loads{HERE} read 32 distinct"),
    "taps_by_warp": Edit(FILTER, "taps[k", "taps[k + T / 32", None),
    "fork": Edit(FORK, "T / 32 % 2", "T % 2", f"the branch{HERE} now diverges in every warp"),
    "fork_by_block": Edit(FORK, "T / 32 % 2", "blockIdx.x % 2", None),
    "swap_loop": Edit(
        COUNT,
        ADD,
        "int* p = counts + key[i]; int old = *p, was;\n"
        "do { was = old; old = atomicCAS(p, was, was + 1); } while (old != was);",
        f"a compare-and-swap loop{HERE} took the place of a native atomic",
    ),
    "float_bins": Edit(HISTOGRAM, "int bins", "float bins", "compare-and-swap loop"),
    "result_used": Edit(
        COUNT, ADD, f"if ({ADD[:-1]} == -1) *places = 1;", r"a reduction \(RED\) became an atomic"
    ),
    "other_atomic": Edit(COUNT, "atomicAdd", "atomicMax", None),
    "fence": Edit(
        COUNT, ADD, f"places[i] = 1; __threadfence(); {ADD}", "a device-wide memory fence"
    ),
    "wider_fence": Edit(PUBLISH, "_block", "_system", "system-wide .* place of a block-wide one"),
    "double_bound": Edit(MAP, "2 * x[i]", "x[i] < 0.1 ? 1 : x[i]", "double-precision conversions"),
    "float_bound": Edit(MAP, "2 * x[i]", "x[i] < 0.1f ? 1 : x[i]", None),
    "modulo": Edit(SUM.replace("x[i]", "x[i % 64]"), "% 64", "% m", "now integer division"),
    "wide_division": Edit(MAP, "2 * x[i]", "x[(size_t)i * n / m]", "64-bit integer division"),
    "constant_divisor": Edit(SUM, "x[i]", "x[i / 3]", None),
    "wide_index": Edit(SUM, "int i =", "size_t i =", None),
    "float_division": Edit(SUM, "x[i]", "1.5f / x[i]", "calls the slow path of an exact float div"),
    "early_wait": Edit(PIPELINE, f"wait<0>(); {ISSUE}", f"{ISSUE} wait<0>();", "nothing in", 80),
    "later_wait": Edit(PIPELINE, f"wait<0>(); {ISSUE}", f"{ISSUE} wait<1>();", None, 80),
    "aliasing": Edit(STREAM, "IO", "float const* x, float* y", "no longer read-only"),
    "one_by_one": Edit(BATCH, "3 * v[k]", "3 * x[i + 256 * k]", "lost their batching"),
    "matrix_pitch": Edit(FRAGMENTS, "[3]", "[8]", "8-way bank conflicts"),
    "wmma_pitch": Edit(WMMA, "kPitch = 20", "kPitch = 16", "4-way bank conflicts", 80),
    "matrix_width": Edit(
        FRAGMENTS, "x4.shared.b16 {%0,%1,%2,%3}, [%4];", TWO_HALVES, "narrowed from x4 to x2"
    ),
    # For sm_75 the compiler keeps this array in registers, and picks its element with selects.
    "stack_array": Edit(SELECT, "a[3]", "a[T & 127]", f"an array{HERE} is now on the stack", 80),
    "either_memory": Edit(TABLE, "= table.from", "= other ? table.from : s", "generic loads"),
    "not_inlined": Edit(CALLEE, "__forceinline__", "__noinline__", "the main loop now calls"),
    "blow_up": Edit(ROUNDS, "ROLLED", "UNROLLED", r"code size goes from \d\d to \d,\d+ instr"),
    "some_unrolling": Edit(ROUNDS, "ROLLED", '_Pragma("unroll 8")', None),
}
