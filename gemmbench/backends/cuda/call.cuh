// The C interface of every built-in CUDA kernel. library.py mirrors it for ctypes.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>

struct Call {
  const void* a;
  const void* b;
  void* out;
  // The operands after A and B: A's and B's scales, INT4's scales and zeros, a bias, or offsets.
  const void* first_extra;
  const void* second_extra;
  void* workspace;
  int m, n, k;
  int group;
  int swizzle;
  int along_m;
  int splits;
  int multiprocessors;
};

#define EXPORT extern "C" __attribute__((visibility("default")))

// Bytes of scratch memory that gemm_run needs.
EXPORT size_t gemm_workspace(const Call* call);

// Null on success, or what went wrong.
EXPORT const char* gemm_run(const Call* call, cudaStream_t stream);

inline const char* launch_error() {
  cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
