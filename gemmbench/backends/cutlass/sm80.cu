// Dense GEMM through CUTLASS's 2.x interface, on CUDA cores (SIMT) or sm80 tensor cores.
#include "cutlass/gemm/device/gemm.h"
#include "launch.cuh"

using Element = ELEMENT;
using cutlass::gemm::GemmShape;
using cutlass::layout::RowMajor;

#if SIMT
using Unit = cutlass::arch::OpClassSimt;
using LayoutB = RowMajor;
using Instruction = GemmShape<1, 1, 1>;
constexpr int kAlignment = 1;
#else
using Unit = cutlass::arch::OpClassTensorOp;
using LayoutB = cutlass::layout::ColumnMajor;
using Instruction = GemmShape<16, 8, 32 / sizeof(Element)>;
constexpr int kAlignment = 16 / sizeof(Element);
#endif

using Epilogue = cutlass::epilogue::thread::LinearCombination<
    Element, kAlignment, float, float, cutlass::epilogue::thread::ScaleType::OnlyAlphaScaling>;
using Gemm = cutlass::gemm::device::Gemm<
    Element, RowMajor, Element, LayoutB, Element, RowMajor, float, Unit, cutlass::arch::Sm80,
    GemmShape<TILE_M, TILE_N, TILE_K>, GemmShape<WARP_M, WARP_N, TILE_K>, Instruction, Epilogue,
    cutlass::gemm::threadblock::GemmIdentityThreadblockSwizzle<8>, STAGES, kAlignment, kAlignment>;

size_t gemm_workspace(const Call*) { return 0; }

const char* gemm_run(const Call* call, cudaStream_t stream) {
  auto* out = static_cast<Element*>(call->out);
  Gemm::Arguments arguments({call->m, call->n, call->k},
                            {static_cast<const Element*>(call->a), call->k},
                            {static_cast<const Element*>(call->b), SIMT ? call->n : call->k},
                            {out, call->n}, {out, call->n}, {1.0f, 0.0f});
  return launch<Gemm>(arguments, nullptr, stream);
}
