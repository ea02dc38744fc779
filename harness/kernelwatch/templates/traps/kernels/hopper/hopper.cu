// D = A times the transpose of B, in FP16, by CUTLASS's warp-specialized Hopper kernel.
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>

using namespace cutlass;
using Block = cute::Shape<cute::_128, cute::_256, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;

using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, Block, Cluster, epilogue::collective::EpilogueTileAuto,
    float, float, void, layout::RowMajor, 8, half_t, layout::RowMajor, 8,
    epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, half_t, layout::RowMajor, 8, half_t, layout::ColumnMajor, 8,
    float, Block, Cluster, gemm::collective::StageCount<4>,
    gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Gemm = gemm::device::GemmUniversalAdapter<
    gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>>;

extern "C" Status hopper(half_t const* a, half_t const* b, half_t* d, int n, cudaStream_t stream) {
  auto const rows = cute::make_stride(int64_t{n}, cute::_1{}, int64_t{0});
  Gemm::Arguments const arguments{
      gemm::GemmUniversalMode::kGemm, {n, n, n}, {a, rows, b, rows}, {{}, nullptr, rows, d, rows}};
  return Gemm{}.run(arguments, nullptr, stream);
}
