// What the Hopper kernels share: headers, the tile, and the tile scheduler's settings.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

// CUDA 13 dropped the unversioned names, which older CUTLASS headers use.
#if CUDA_VERSION >= 13000
#define PFN_cuTensorMapEncodeTiled PFN_cuTensorMapEncodeTiled_v12000
#define PFN_cuTensorMapEncodeIm2col PFN_cuTensorMapEncodeIm2col_v12000
#endif

// clang-format off: CUTLASS's headers depend on this order.
#ifdef DEPENDENT_LAUNCH
#include "sm90_dependent.cuh"
#endif
#include "launch.cuh"
#include "cute/tensor.hpp"
#include "cutlass/gemm/dispatch_policy.hpp"
#include "cutlass/epilogue/collective/default_epilogue.hpp"
#include "cutlass/epilogue/thread/linear_combination.h"
#include "cutlass/gemm/collective/collective_builder.hpp"
#include "cutlass/epilogue/collective/collective_builder.hpp"
#include "cutlass/gemm/device/gemm_universal_adapter.h"
#include "cutlass/gemm/kernel/gemm_universal.hpp"
// clang-format on

using cute::Int;
using cutlass::arch::OpClassTensorOp;
using cutlass::arch::Sm90;
using cutlass::layout::ColumnMajor;
using cutlass::layout::RowMajor;

using Tile = cute::Shape<Int<TILE_M>, Int<TILE_N>, Int<TILE_K>>;
using Cluster = cute::Shape<Int<CLUSTER_M>, Int<CLUSTER_N>, Int<1>>;
using EpilogueSchedule = cute::conditional_t<PINGPONG, cutlass::epilogue::TmaWarpSpecialized,
                                             cutlass::epilogue::TmaWarpSpecializedCooperative>;
using TileScheduler = cute::conditional_t<SPLIT_K, cutlass::gemm::StreamKScheduler,
                                          cutlass::gemm::PersistentScheduler>;

template <class Element>
constexpr int kAlignment = 128 / cutlass::sizeof_bits<Element>::value;

template <class Epilogue>
using StagesBeside =
    cutlass::gemm::collective::StageCountAutoCarveout<int(sizeof(typename Epilogue::SharedStorage))>;

#ifndef WRAPS_KERNEL
template <class Kernel>
using Wrapped = Kernel;
#endif

template <class Mainloop, class Epilogue>
using GemmOf = cutlass::gemm::device::GemmUniversalAdapter<
    Wrapped<cutlass::gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, Mainloop,
                                                 Epilogue, TileScheduler>>>;

template <class Arguments>
void set_schedule(Arguments& arguments, const Call& call) {
  using Order = decltype(arguments.scheduler.raster_order);
  arguments.mode = cutlass::gemm::GemmUniversalMode::kGemm;
  arguments.hw_info.sm_count = call.multiprocessors;
  arguments.scheduler.max_swizzle_size = call.swizzle;
  arguments.scheduler.raster_order = call.along_m ? Order::AlongM : Order::AlongN;
#if SPLIT_K
  // No count of splits means stream-K, which shares the last waves' steps evenly among blocks.
  using Mode = decltype(arguments.scheduler.decomposition_mode);
  arguments.scheduler.splits = call.splits ? call.splits : 1;
  arguments.scheduler.decomposition_mode =
      call.splits > 1 ? Mode::SplitK : call.splits ? Mode::DataParallel : Mode::StreamK;
#endif
}
