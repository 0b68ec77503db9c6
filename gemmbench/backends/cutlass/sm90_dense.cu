// Dense GEMM on Hopper: TMA, warp specialisation and clusters. B is column-major.
// With SCALING, the epilogue multiplies by FP8 scales: 1 for each tensor, 2 for each row.
//
// With SWAP it computes Cᵀ = Bᵀ·Aᵀ, since a tile's M is at least 64 and its N can be 8. The tile's
// M then runs along the problem's N, and a column-major Cᵀ is the row-major C.
#define DEPENDENT_LAUNCH
// Without this, a width such as 160 takes five narrow MMAs. It is slow to compile, so only then.
#if TILE_N > 128 && TILE_N % 64
#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED
#endif
#include "sm90.cuh"

#ifndef SWAP
#define SWAP 0
#endif

namespace fusion = cutlass::epilogue::fusion;
namespace gemm = cutlass::gemm;

using Element = ELEMENT;
using Output = OUTPUT;
using OutputLayout = cute::conditional_t<SWAP, ColumnMajor, RowMajor>;

#if FAST_ACCUMULATION
using Schedule = cute::conditional_t<PINGPONG, gemm::KernelTmaWarpSpecializedPingpongFP8FastAccum,
                                     gemm::KernelTmaWarpSpecializedCooperativeFP8FastAccum>;
#else
using Schedule = cute::conditional_t<PINGPONG, gemm::KernelTmaWarpSpecializedPingpong,
                                     gemm::KernelTmaWarpSpecializedCooperative>;
#endif

template <class Result, class Scale, class Value>
using Times = fusion::Sm90EVT<fusion::Sm90Compute<cutlass::multiplies, Result, float,
                                                  cutlass::FloatRoundStyle::round_to_nearest>,
                              Scale, Value>;

#if SCALING == 2
using ScaleA = fusion::Sm90ColBroadcast<0, Tile, float>;
using ScaleB = fusion::Sm90RowBroadcast<0, Tile, float>;
using Fusion = Times<Output, ScaleA, Times<float, ScaleB, fusion::Sm90AccFetch>>;
#elif SCALING == 1
using BothScales = fusion::Sm90ScalarBroadcast<float, cute::Stride<Int<0>, Int<0>, Int<0>>, 2>;
using Fusion = Times<Output, BothScales, fusion::Sm90AccFetch>;
#else
using Fusion = fusion::LinearCombination<Output, float, void, float>;
#endif

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float,
    float, void, OutputLayout, kAlignment<Output>, Output, OutputLayout, kAlignment<Output>,
    EpilogueSchedule, Fusion>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Element, RowMajor, kAlignment<Element>, Element, ColumnMajor,
    kAlignment<Element>, float, Tile, Cluster, StagesBeside<Epilogue>, Schedule>::CollectiveOp;
using Gemm = GemmOf<Mainloop, Epilogue>;

static Gemm::Arguments arguments_of(const Call& call) {
  Gemm::Arguments arguments{};
  set_schedule(arguments, call);
  arguments.problem_shape = {SWAP ? call.n : call.m, SWAP ? call.m : call.n, call.k, 1};
  arguments.mainloop.ptr_A = static_cast<const Element*>(SWAP ? call.b : call.a);
  arguments.mainloop.ptr_B = static_cast<const Element*>(SWAP ? call.a : call.b);
  arguments.epilogue.ptr_D = static_cast<Output*>(call.out);
  cute::get<0>(arguments.mainloop.dA) = call.k;
  cute::get<0>(arguments.mainloop.dB) = call.k;
  cute::get<SWAP>(arguments.epilogue.dD) = call.n;
  [[maybe_unused]] auto* scale_a = static_cast<const float*>(call.first_extra);
  [[maybe_unused]] auto* scale_b = static_cast<const float*>(call.second_extra);
  if (SWAP) std::swap(scale_a, scale_b);
#if SCALING == 2
  arguments.epilogue.thread = {{scale_a}, {{scale_b}, {}, {}}, {}};
#elif SCALING == 1
  arguments.epilogue.thread = {{{}, {scale_a, scale_b}}, {}, {}};
#endif
  return arguments;
}

size_t gemm_workspace(const Call* call) { return Gemm::get_workspace_size(arguments_of(*call)); }

const char* gemm_run(const Call* call, cudaStream_t stream) {
  return launch<Gemm>(arguments_of(*call), call->workspace, stream);
}
