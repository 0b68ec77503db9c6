// FP8 on Hopper with a float32 scale for each 1×128 of A and each 128×128 of B. B is column-major.
//
// An older CUTLASS wants the scales tile by tile, and one with SCALE_LAYOUTS wants M or N fastest.
// pack_block_scales in packing.py stores them in both orders, one after the other.
// SWAP computes the transpose, as in sm90_dense.cu.
#define DEPENDENT_LAUNCH
#include "sm90.cuh"

#ifndef SWAP
#define SWAP 0
#endif

namespace gemm = cutlass::gemm;

using Element = cutlass::float_e4m3_t;
using Output = cutlass::bfloat16_t;
using OutputLayout = cute::conditional_t<SWAP, ColumnMajor, RowMajor>;

constexpr int kBlock = 128;
constexpr int kPaddedBlocksOfB = 16;  // B's scales are padded to a multiple of this along N.
constexpr int kBlockM = SWAP ? kBlock : 1, kBlockN = SWAP ? 1 : kBlock;

#if SCALE_LAYOUTS
using Scales = cutlass::detail::Sm90BlockwiseScaleConfig<kBlockM, kBlockN, kBlock>;
using LayoutA = cute::tuple<RowMajor, decltype(Scales::deduce_layoutSFA())>;
using LayoutB = cute::tuple<ColumnMajor, decltype(Scales::deduce_layoutSFB())>;
#else
static_assert(TILE_M == kBlock && (SWAP ? CLUSTER_N == 1 : TILE_N == kBlock && CLUSTER_M == 1),
              "The scales are ordered and padded for these tiles.");
using LayoutA = RowMajor;
using LayoutB = ColumnMajor;
#endif

static_assert(!PINGPONG, "Only the cooperative schedule is in every release.");
#if NAMED_BLOCKWISE
using Schedule = gemm::KernelTmaWarpSpecializedCooperativeFP8Blockwise;
#elif SCALE_LAYOUTS
using Schedule = gemm::KernelTmaWarpSpecializedCooperativeFP8BlockScaledAccum;
#else
using Schedule = gemm::KernelTmaWarpSpecializedCooperativeFP8BlockScaledAccum<kBlockM, kBlockN>;
#endif

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float,
    float, void, OutputLayout, kAlignment<Output>, Output, OutputLayout, kAlignment<Output>,
    EpilogueSchedule>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Element, LayoutA, kAlignment<Element>, Element, LayoutB,
    kAlignment<Element>, float, Tile, Cluster, StagesBeside<Epilogue>, Schedule>::CollectiveOp;
using Gemm = GemmOf<Mainloop, Epilogue>;

static Gemm::Arguments arguments_of(const Call& call) {
  Gemm::Arguments arguments{};
  set_schedule(arguments, call);
  arguments.problem_shape = {SWAP ? call.n : call.m, SWAP ? call.m : call.n, call.k, 1};
  auto& mainloop = arguments.mainloop;
  mainloop.ptr_A = static_cast<const Element*>(SWAP ? call.b : call.a);
  mainloop.ptr_B = static_cast<const Element*>(SWAP ? call.a : call.b);
  arguments.epilogue.ptr_D = static_cast<Output*>(call.out);
  cute::get<0>(mainloop.dA) = call.k;
  cute::get<0>(mainloop.dB) = call.k;
  cute::get<SWAP>(arguments.epilogue.dD) = call.n;

  auto* scale_a = static_cast<const float*>(call.first_extra);
  auto* scale_b = static_cast<const float*>(call.second_extra);
#if SCALE_LAYOUTS
  int m = cute::round_up(call.m, kBlock), n = cute::round_up(call.n, kPaddedBlocksOfB * kBlock);
  size_t blocks_k = call.k / kBlock;
  scale_a += m * blocks_k;
  scale_b += n / kBlock * blocks_k;
  auto padded = cute::make_shape(SWAP ? n : m, SWAP ? m : n, call.k, 1);
  mainloop.ptr_SFA = SWAP ? scale_b : scale_a;
  mainloop.ptr_SFB = SWAP ? scale_a : scale_b;
  mainloop.layout_SFA = Scales::tile_atom_to_shape_SFA(padded);
  mainloop.layout_SFB = Scales::tile_atom_to_shape_SFB(padded);
#else
  mainloop.ptr_scale_A = SWAP ? scale_b : scale_a;
  mainloop.ptr_scale_B = SWAP ? scale_a : scale_b;
#endif
  return arguments;
}

size_t gemm_workspace(const Call* call) { return Gemm::get_workspace_size(arguments_of(*call)); }

const char* gemm_run(const Call* call, cudaStream_t stream) {
  return launch<Gemm>(arguments_of(*call), call->workspace, stream);
}
