// Programmatic dependent launch, from sm90: a kernel starts while the one before it ends.
// It saves a microsecond or two, which is a tenth of a decoding GEMM. Older GPUs launch as usual.
#pragma once

#include <cuda_runtime.h>

__device__ inline void let_next_kernel_start() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Until this returns, global memory may be neither read nor written.
__device__ inline void wait_for_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

template <class... Parameters, class... Arguments>
cudaError_t launch_dependent(void (*kernel)(Parameters...), int blocks, int threads,
                             cudaStream_t stream, Arguments... arguments) {
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{dim3(blocks), dim3(threads), 0, stream, &early, __CUDA_ARCH_LIST__ >= 900};
  return cudaLaunchKernelEx(&config, kernel, arguments...);
}
