// Activations times INT4 weights with group scales, on Hopper.
//
// Only the first operand can be converted in registers, so this computes Cᵀ = Wᵀ·Aᵀ: the tile's M
// runs along the problem's N, and a column-major Cᵀ is the row-major C.
#include "sm90.cuh"

namespace gemm = cutlass::gemm;

using Element = ELEMENT;
using Output = cutlass::bfloat16_t;
using Code = cutlass::int4b_t;

// With LOOKUP, each scale comes as its products with the eight negative codes.
using Scale = cute::conditional_t<LOOKUP, cutlass::Array<SCALE, 8>, SCALE>;
using Weights = cute::conditional_t<ZEROS, cute::tuple<Code, Scale, Scale>, cute::tuple<Code, Scale>>;

#if OWN_MIXED_SCHEDULES
using Schedule = cute::conditional_t<PINGPONG, gemm::KernelTmaWarpSpecializedPingpongMixedInput,
                                     gemm::KernelTmaWarpSpecializedCooperativeMixedInput>;
#else
using Schedule = cute::conditional_t<PINGPONG, gemm::KernelTmaWarpSpecializedPingpong,
                                     gemm::KernelTmaWarpSpecializedCooperative>;
#endif

#if REORDERED
// A 16×16 block of codes, with each thread's eight in one word. packing.py writes this order.
using Block = cute::Layout<
    cute::Shape<cute::Shape<Int<8>, Int<2>>, cute::Shape<Int<2>, Int<4>, Int<2>>>,
    cute::Stride<cute::Stride<Int<32>, Int<1>>, cute::Stride<Int<4>, Int<8>, Int<2>>>>;
using WeightLayout = decltype(cute::tile_to_shape(Block{}, cute::Shape<int, int, int>{}));
#else
using WeightLayout = RowMajor;
#endif

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float,
    float, void, ColumnMajor, kAlignment<Output>, Output, ColumnMajor, kAlignment<Output>,
    EpilogueSchedule>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Weights, WeightLayout, kAlignment<Code>, Element, ColumnMajor,
    kAlignment<Element>, float, Tile, Cluster, StagesBeside<Epilogue>, Schedule>::CollectiveOp;
using Gemm = GemmOf<Mainloop, Epilogue>;

static Gemm::Arguments arguments_of(const Call& call) {
  Gemm::Arguments arguments{};
  set_schedule(arguments, call);
  arguments.problem_shape = {call.n, call.m, call.k, 1};
  auto& mainloop = arguments.mainloop;
  mainloop.ptr_A = static_cast<const Code*>(call.b);
  mainloop.ptr_B = static_cast<const Element*>(call.a);
  mainloop.ptr_S = static_cast<const Scale*>(call.first_extra);
#if ZEROS
  mainloop.ptr_Z = static_cast<const Scale*>(call.second_extra);
#endif
  mainloop.group_size = call.group;
#if REORDERED
  mainloop.dA = cute::tile_to_shape(Block{}, cute::make_shape(call.n, call.k, 1));
#else
  cute::get<0>(mainloop.dA) = call.k;
#endif
  cute::get<0>(mainloop.dB) = call.k;
  cute::get<1>(mainloop.dS) = call.n;
  arguments.epilogue.ptr_D = static_cast<Output*>(call.out);
  cute::get<1>(arguments.epilogue.dD) = call.n;
  return arguments;
}

size_t gemm_workspace(const Call* call) { return Gemm::get_workspace_size(arguments_of(*call)); }

const char* gemm_run(const Call* call, cudaStream_t stream) {
  return launch<Gemm>(arguments_of(*call), call->workspace, stream);
}
