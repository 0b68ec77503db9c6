// Turns on programmatic dependent launch, in a CUTLASS that has it. It precedes CUTLASS's headers.
#pragma once

#if __has_include("cutlass/arch/grid_dependency_control.h")
#define LAUNCHES_EARLY
#if !SPLIT_K
#define CUTLASS_ENABLE_GDC_FOR_SM90
#else
// Before 4.2.2, that switch does not compile with stream-K. This one gives the waits alone.
#ifdef __CUDA_ARCH__
#define CUTLASS_GDC_ENABLED
#endif
#include "../cuda/dependent_launch.cuh"

#define WRAPS_KERNEL
template <class Kernel>
struct Wrapped : Kernel {
  __device__ __forceinline__ void operator()(const typename Kernel::Params& params, char* shared) {
    let_next_kernel_start();
    Kernel::operator()(params, shared);
  }
};

__global__ void clear_words(int* words, size_t count) {
  let_next_kernel_start();
  wait_for_previous_kernel();
  for (size_t i = threadIdx.x; i < count; i += blockDim.x) words[i] = 0;
}

// CUTLASS clears a split's barriers with a memset, which unlike a kernel overlaps with nothing.
#define cudaMemsetAsync(memory, zero, bytes, stream) \
  launch_dependent(clear_words, 1, 256, stream, static_cast<int*>(memory), (bytes) / sizeof(int))
#include "cutlass/workspace.h"
#undef cudaMemsetAsync
#endif
#endif
