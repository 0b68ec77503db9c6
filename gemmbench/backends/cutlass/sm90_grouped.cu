// Grouped bfloat16 GEMM on Hopper, as in a mixture of experts. Each group's B is column-major.
//
// The host never reads the offsets: a small kernel turns them into each group's shape and pointers.
// So the call can be captured in a CUDA graph, and replayed on other offsets.
#include "sm90.cuh"

#include "cutlass/gemm/group_array_problem_shape.hpp"

namespace gemm = cutlass::gemm;

struct GroupedCall : Call {
  int groups;
};

using Element = cutlass::bfloat16_t;
using Shape = cute::Shape<int, int, int>;

static_assert(!PINGPONG && !SPLIT_K, "Only the cooperative schedule is in every release.");
#if TMA_EPILOGUE
using GroupedEpilogueSchedule = cutlass::epilogue::PtrArrayTmaWarpSpecializedCooperative;
using Source = void;
#else
using GroupedEpilogueSchedule = cutlass::epilogue::PtrArrayNoSmemWarpSpecialized;
using Source = Element;  // C is never read, but this epilogue needs a type for it.
#endif

using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float,
    float, Source, RowMajor*, kAlignment<Element>, Element, RowMajor*, kAlignment<Element>,
    GroupedEpilogueSchedule>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    Sm90, OpClassTensorOp, Element, RowMajor*, kAlignment<Element>, Element, ColumnMajor*,
    kAlignment<Element>, float, Tile, Cluster, StagesBeside<Epilogue>,
    gemm::KernelPtrArrayTmaWarpSpecializedCooperative>::CollectiveOp;
using Gemm = gemm::device::GemmUniversalAdapter<
    gemm::kernel::GemmUniversal<gemm::GroupProblemShape<Shape>, Mainloop, Epilogue>>;
using Stride = std::remove_pointer_t<Mainloop::StrideA>;

// Arrays with an entry for each group. They start the workspace, and CUTLASS's own part follows.
struct Groups {
  const Element** a;
  const Element** b;
  Element** out;
  Stride* operand_strides;
  Stride* out_strides;
  Shape* shapes;

  // Each gets room for the largest entries, rounded up to align the TMA descriptors that follow.
  static size_t array_bytes(const GroupedCall& call) {
    return cute::round_up(call.groups * cute::max(sizeof(Shape), sizeof(Stride)), size_t(128));
  }
  static size_t bytes(const GroupedCall& call) { return 6 * array_bytes(call); }

  explicit Groups(const GroupedCall& call) {
    auto array = [&](int i) { return uintptr_t(call.workspace) + i * array_bytes(call); };
    a = reinterpret_cast<const Element**>(array(0));
    b = reinterpret_cast<const Element**>(array(1));
    out = reinterpret_cast<Element**>(array(2));
    operand_strides = reinterpret_cast<Stride*>(array(3));
    out_strides = reinterpret_cast<Stride*>(array(4));
    shapes = reinterpret_cast<Shape*>(array(5));
  }
};

static __device__ Stride rows_apart(int64_t elements) {
  Stride stride{};
  cute::get<0>(stride) = elements;
  return stride;
}

static __global__ void describe_groups(GroupedCall call, Groups groups) {
  auto* offsets = static_cast<const int*>(call.first_extra);
  int64_t n = call.n, k = call.k;
  for (int group = threadIdx.x; group < call.groups; group += blockDim.x) {
    int first_row = group ? offsets[group - 1] : 0;
    groups.a[group] = static_cast<const Element*>(call.a) + first_row * k;
    groups.b[group] = static_cast<const Element*>(call.b) + group * n * k;
    groups.out[group] = static_cast<Element*>(call.out) + first_row * n;
    groups.operand_strides[group] = rows_apart(k);
    groups.out_strides[group] = rows_apart(n);
    groups.shapes[group] = Shape{offsets[group] - first_row, call.n, call.k};
  }
}

static Gemm::Arguments arguments_of(const GroupedCall& call) {
  Groups groups(call);
  Gemm::Arguments arguments{};
  set_schedule(arguments, call);
  arguments.mode = gemm::GemmUniversalMode::kGrouped;
  arguments.problem_shape = {call.groups, groups.shapes, nullptr};
  arguments.mainloop = {groups.a, groups.operand_strides, groups.b, groups.operand_strides};
  arguments.epilogue.ptr_D = groups.out;
  arguments.epilogue.dC = arguments.epilogue.dD = groups.out_strides;
  return arguments;
}

size_t gemm_workspace(const Call* plain) {
  auto& call = static_cast<const GroupedCall&>(*plain);
  return Groups::bytes(call) + Gemm::get_workspace_size(arguments_of(call));
}

const char* gemm_run(const Call* plain, cudaStream_t stream) {
  auto& call = static_cast<const GroupedCall&>(*plain);
  describe_groups<<<1, 256, 0, stream>>>(call, Groups(call));
  void* workspace = static_cast<char*>(call.workspace) + Groups::bytes(call);
  return launch<Gemm>(arguments_of(call), workspace, stream);
}
