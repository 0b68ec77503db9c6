// A plain bfloat16 GEMM that uses no library, so that no release can change it.
// A is M×K row-major and B is K×N column-major.
#include <cuda_bf16.h>
#include <mma.h>

#include "call.cuh"

namespace {

using namespace nvcuda;
using bf16 = __nv_bfloat16;

constexpr int kTile = 64;
constexpr int kFragment = 16;
constexpr int kWarps = kTile / kFragment;
constexpr int kPitch = kTile + 8;  // Staggers rows over the shared-memory banks.

__device__ void load_tile(bf16 (*tile)[kPitch], const bf16* rows, int first, int count, int k0,
                          int k) {
  for (int i = threadIdx.x; i < kTile * kTile; i += kWarps * 32) {
    int row = first + i / kTile, column = k0 + i % kTile;
    tile[i / kTile][i % kTile] =
        row < count && column < k ? rows[size_t(row) * k + column] : bf16(0.0f);
  }
}

__global__ void __launch_bounds__(kWarps * 32)
    control_gemm(const bf16* a, const bf16* b, bf16* out, int m, int n, int k) {
  __shared__ alignas(32) bf16 a_tile[kTile][kPitch], b_tile[kTile][kPitch];
  __shared__ alignas(32) float sums[kTile][kTile];
  int tiles_n = (n + kTile - 1) / kTile;
  int m0 = blockIdx.x / tiles_n * kTile, n0 = blockIdx.x % tiles_n * kTile;
  int warp_row = threadIdx.x / 32 * kFragment;

  wmma::fragment<wmma::accumulator, kFragment, kFragment, kFragment, float> sum[kWarps];
  for (auto& fragment : sum) wmma::fill_fragment(fragment, 0.0f);
  for (int k0 = 0; k0 < k; k0 += kTile) {
    load_tile(a_tile, a, m0, m, k0, k);
    load_tile(b_tile, b, n0, n, k0, k);
    __syncthreads();
    for (int step = 0; step < kTile; step += kFragment) {
      wmma::fragment<wmma::matrix_a, kFragment, kFragment, kFragment, bf16, wmma::row_major> left;
      wmma::fragment<wmma::matrix_b, kFragment, kFragment, kFragment, bf16, wmma::col_major> right;
      wmma::load_matrix_sync(left, &a_tile[warp_row][step], kPitch);
      for (int j = 0; j < kWarps; ++j) {
        wmma::load_matrix_sync(right, &b_tile[j * kFragment][step], kPitch);
        wmma::mma_sync(sum[j], left, right, sum[j]);
      }
    }
    __syncthreads();
  }
  for (int j = 0; j < kWarps; ++j)
    wmma::store_matrix_sync(&sums[warp_row][j * kFragment], sum[j], kTile, wmma::mem_row_major);
  __syncthreads();
  for (int i = threadIdx.x; i < kTile * kTile; i += kWarps * 32) {
    int row = m0 + i / kTile, column = n0 + i % kTile;
    if (row < m && column < n) out[size_t(row) * n + column] = bf16(sums[i / kTile][i % kTile]);
  }
}

}  // namespace

size_t gemm_workspace(const Call*) { return 0; }

const char* gemm_run(const Call* call, cudaStream_t stream) {
  int tiles = ((call->m + kTile - 1) / kTile) * ((call->n + kTile - 1) / kTile);
  control_gemm<<<tiles, kWarps * 32, 0, stream>>>(
      static_cast<const bf16*>(call->a), static_cast<const bf16*>(call->b),
      static_cast<bf16*>(call->out), call->m, call->n, call->k);
  return launch_error();
}
