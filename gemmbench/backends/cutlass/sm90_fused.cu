// A linear layer on Hopper, finished in the epilogue and rounded once to bfloat16. B is column-major.
// With W8A8 it is int8, with a scale for each row of A and each column of B. Otherwise it is
// bfloat16, with a bias and then the tanh form of GELU.
#include "sm90.cuh"

#include "cutlass/epilogue/thread/activation.h"

namespace fusion = cutlass::epilogue::fusion;
namespace gemm = cutlass::gemm;

using Output = cutlass::bfloat16_t;
using Element = cute::conditional_t<W8A8, int8_t, cutlass::bfloat16_t>;
using Accumulator = cute::conditional_t<W8A8, int32_t, float>;
using Schedule = cute::conditional_t<PINGPONG, gemm::KernelTmaWarpSpecializedPingpong,
                                     gemm::KernelTmaWarpSpecializedCooperative>;

// A step of the epilogue, which computes in float32 whatever its inputs' types are.
template <template <class> class Function, class Result, class... Inputs>
using Apply = fusion::Sm90EVT<
    fusion::Sm90Compute<Function, Result, float, cutlass::FloatRoundStyle::round_to_nearest>,
    Inputs...>;

#if W8A8
// The scales are multiplied first: a sum times one of them can overflow where the result does not.
using Scales = Apply<cutlass::multiplies, float, fusion::Sm90ColBroadcast<0, Tile, float>,
                     fusion::Sm90RowBroadcast<0, Tile, float>>;
using Fusion = Apply<cutlass::multiplies, Output, Scales, fusion::Sm90AccFetch>;
#else
using Bias = fusion::Sm90RowBroadcast<0, Tile, Output>;
using Fusion = Apply<cutlass::epilogue::thread::GELU_taylor, Output,
                     Apply<cutlass::plus, float, Bias, fusion::Sm90AccFetch>>;
#endif

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto,
    Accumulator, float, void, RowMajor, kAlignment<Output>, Output, RowMajor, kAlignment<Output>,
    EpilogueSchedule, Fusion>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Element, RowMajor, kAlignment<Element>, Element, ColumnMajor,
    kAlignment<Element>, Accumulator, Tile, Cluster, StagesBeside<Epilogue>,
    Schedule>::CollectiveOp;
using Gemm = GemmOf<Mainloop, Epilogue>;

static Gemm::Arguments arguments_of(const Call& call) {
  Gemm::Arguments arguments{};
  set_schedule(arguments, call);
  arguments.problem_shape = {call.m, call.n, call.k, 1};
  arguments.mainloop.ptr_A = static_cast<const Element*>(call.a);
  arguments.mainloop.ptr_B = static_cast<const Element*>(call.b);
  arguments.epilogue.ptr_D = static_cast<Output*>(call.out);
  cute::get<0>(arguments.mainloop.dA) = call.k;
  cute::get<0>(arguments.mainloop.dB) = call.k;
  cute::get<0>(arguments.epilogue.dD) = call.n;
  // Each step's arguments are those of its inputs, and then its own.
#if W8A8
  auto* scale_a = static_cast<const float*>(call.first_extra);
  auto* scale_b = static_cast<const float*>(call.second_extra);
  arguments.epilogue.thread = {{{scale_a}, {scale_b}, {}}, {}, {}};
#else
  auto* bias = static_cast<const Output*>(call.first_extra);
  arguments.epilogue.thread = {{{bias}, {}, {}}, {}};
#endif
  return arguments;
}

size_t gemm_workspace(const Call* call) { return Gemm::get_workspace_size(arguments_of(*call)); }

const char* gemm_run(const Call* call, cudaStream_t stream) {
  return launch<Gemm>(arguments_of(*call), call->workspace, stream);
}
