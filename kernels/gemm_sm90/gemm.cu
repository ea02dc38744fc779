// D (m x n) = ReLU(A (m x k) times the transpose of B (n x k), plus a bias for each column), in
// FP16 with FP32 sums. CUTLASS builds the TMA descriptors on the host, so this needs a launcher.
#include <cute/tensor.hpp>
#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cute;
namespace epilogue = cutlass::epilogue;
namespace matmul = cutlass::gemm;

// One warp group feeds shared memory by TMA, and two multiply. The axis is how those two share.
#ifdef PINGPONG
// Each has a tile of its own, so one multiplies while the other writes its result out.
using BlockTile = Shape<_128, _128, _64>;
using MainloopSchedule = matmul::KernelTmaWarpSpecializedPingpong;
using EpilogueSchedule = epilogue::TmaWarpSpecialized;
#else
// Both work on one tile of twice the width, so each load of A serves twice the sums.
using BlockTile = Shape<_128, _256, _64>;
using MainloopSchedule = matmul::KernelTmaWarpSpecializedCooperative;
using EpilogueSchedule = epilogue::TmaWarpSpecializedCooperative;
#endif
using Cluster = Shape<_2, _1, _1>;  // two blocks share each tile of B, by multicast

using Half = cutlass::half_t;
using Rows = cutlass::layout::RowMajor;
using Columns = cutlass::layout::ColumnMajor;
using Arch = cutlass::arch::Sm90;
using TensorCores = cutlass::arch::OpClassTensorOp;
constexpr int kAlignment = 8;  // elements: TMA needs 16 bytes

using BiasRelu =
    epilogue::fusion::LinCombPerColBiasEltAct<epilogue::thread::ReLu, Half, float, Half, void>;
using Epilogue = epilogue::collective::CollectiveBuilder<
    Arch, TensorCores, BlockTile, Cluster, epilogue::collective::EpilogueTileAuto, float, float,
    void, Rows, kAlignment,  // there is no C to add
    Half, Rows, kAlignment, EpilogueSchedule, BiasRelu>::CollectiveOp;
using Stages = matmul::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>;
using Mainloop = matmul::collective::CollectiveBuilder<
    Arch, TensorCores, Half, Rows, kAlignment, Half, Columns, kAlignment, float, BlockTile, Cluster,
    Stages, MainloopSchedule>::CollectiveOp;
using Kernel = matmul::kernel::GemmUniversal<Shape<int, int, int>, Mainloop, Epilogue>;
using Gemm = matmul::device::GemmUniversalAdapter<Kernel>;

extern "C" int gemm_bias_relu(Half const* a, Half const* b, Half const* bias, Half* d, int m, int n,
                              int k, cudaStream_t stream) {
  auto rows_of = [](int64_t length) { return make_stride(length, _1{}, int64_t{0}); };
  Gemm::Arguments arguments{matmul::GemmUniversalMode::kGemm,
                            {m, n, k},
                            {a, rows_of(k), b, rows_of(k)},
                            {{}, nullptr, rows_of(n), d, rows_of(n)}};
  arguments.epilogue.thread.bias_ptr = bias;
  cutlass::Status status = Gemm::can_implement(arguments);
  if (status == cutlass::Status::kSuccess) status = Gemm{}.run(arguments, nullptr, stream);
  return static_cast<int>(status);
}
