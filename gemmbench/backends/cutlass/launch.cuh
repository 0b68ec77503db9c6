// Runs a CUTLASS device-level GEMM behind the C interface.
#pragma once

#include "../cuda/call.cuh"
#include "cutlass/cutlass.h"
#include "cutlass/numeric_types.h"

template <class Gemm>
const char* launch(const typename Gemm::Arguments& arguments, void* workspace,
                   cudaStream_t stream) {
  Gemm gemm;
  cutlass::Status status = gemm.can_implement(arguments);
  if (status == cutlass::Status::kSuccess) status = gemm.initialize(arguments, workspace, stream);
#ifdef LAUNCHES_EARLY
  if (status == cutlass::Status::kSuccess) status = gemm.run(stream, nullptr, /*dependent=*/true);
#else
  if (status == cutlass::Status::kSuccess) status = gemm.run(stream);
#endif
  if (const char* error = launch_error()) return error;
  return status == cutlass::Status::kSuccess ? nullptr : cutlassGetStatusString(status);
}
