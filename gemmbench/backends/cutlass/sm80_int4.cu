// BF16×INT4 for a few rows of activations, from CUTLASS's warp-level parts. Runs on sm80 and later.
//
// At this size the only cost that matters is reading the weights once. So they go straight from
// global memory to registers, already in fragment order (packing.py), and a block's warps share K
// among them to keep many loads in flight.
#include <cuda_bf16.h>

// clang-format off: CUTLASS's headers depend on this order.
#include "launch.cuh"
#include "../cuda/dependent_launch.cuh"
#include "cutlass/arch/mma.h"
#include "cutlass/functional.h"
#include "cutlass/layout/matrix.h"
// clang-format on

namespace {

using cutlass::bfloat16_t;
using Pair = __nv_bfloat162;
using Mma = cutlass::arch::Mma<cutlass::gemm::GemmShape<16, 8, 16>, 32, bfloat16_t,
                               cutlass::layout::RowMajor, bfloat16_t, cutlass::layout::ColumnMajor,
                               float, cutlass::layout::RowMajor, cutlass::arch::OpMultiplyAdd>;

constexpr int kGroup = 128;
constexpr int kRowBlocks = TILE_M / 8;      // The weights are the MMA's first operand.
constexpr int kColumnBlocks = TILE_N / 16;
constexpr int kChunks = kGroup / 32;        // One 16-byte load of activations feeds two MMAs.

template <class To, class From>
__device__ To bits_as(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

// 0x4300 is 128 in bfloat16, whose last place is 1: or-ing a nibble in adds it exactly.
__device__ Mma::FragmentA dequantise(uint32_t word, const Pair (&scale)[2], const Pair (&zero)[2]) {
  Pair values[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    uint32_t raised;  // (word & mask) | 128, for which the compiler would take two instructions
    asm("lop3.b32 %0, %1, 0x000F000F, 0x43004300, 0xEA;" : "=r"(raised) : "r"(word >> 4 * i));
    Pair code = __hsub2(bits_as<Pair>(raised), bits_as<Pair>(0x43084308u));
    values[i] = __hfma2(code, scale[i % 2], zero[i % 2]);
  }
  return bits_as<Mma::FragmentA>(values);
}

// Asks L2 for weights that are needed later. It may precede the wait, since it reads no value.
__device__ void prefetch(const uint4* codes, const uint2* factors, size_t block, int lane) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(codes + block * 64 + 2 * lane));
  if (lane < 2) asm volatile("prefetch.global.L2 [%0];" ::"l"(factors + block * 8 + 4 * lane));
}

__global__ void __launch_bounds__(WARPS * 32)
    int4_decode(const uint4* a, const uint4* codes,
                const uint2* scales_and_zeros, __nv_bfloat16* out, int m,
                int n, int k) {
  __shared__ float sums[WARPS / 2][kColumnBlocks * kRowBlocks * 4][32];
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
  int tiles_n = n / TILE_N, groups = k / kGroup;
  int m0 = blockIdx.x / tiles_n * TILE_M, block0 = blockIdx.x % tiles_n * kColumnBlocks;

  Mma::FragmentC sum[kColumnBlocks][kRowBlocks] = {};
  auto ask_for = [&](int group) {
#pragma unroll
    for (int j = 0; j < kColumnBlocks; ++j) {
      size_t block = size_t(block0 + j) * groups + group;
      if (group < groups) prefetch(codes, scales_and_zeros, block, lane);
    }
  };
  for (int i = 0; i < GROUPS_AHEAD; ++i) ask_for(warp + i * WARPS);
  wait_for_previous_kernel();

  // The next group's weights load while this one's are multiplied.
  uint4 next_words[kColumnBlocks][2];
  uint2 next_factors[kColumnBlocks];
  auto load = [&](int group) {
#pragma unroll
    for (int j = 0; j < kColumnBlocks; ++j) {
      size_t block = size_t(block0 + j) * groups + group;
      next_words[j][0] = __ldcs(codes + block * 64 + lane);
      next_words[j][1] = __ldcs(codes + block * 64 + 32 + lane);
      next_factors[j] = __ldcs(scales_and_zeros + block * 8 + lane / 4);
    }
  };
  if (warp < groups) load(warp);
  for (int group = warp; group < groups; group += WARPS) {
    if (GROUPS_AHEAD) ask_for(group + GROUPS_AHEAD * WARPS);
    uint4 words[kColumnBlocks][2], activations[kRowBlocks][kChunks];
    uint2 factors[kColumnBlocks];
    memcpy(words, next_words, sizeof(words));
    memcpy(factors, next_factors, sizeof(factors));
#pragma unroll
    for (int i = 0; i < kRowBlocks; ++i) {
      int row = m0 + 8 * i + lane / 4;
      const uint4* from = a + (size_t(row) * k + group * kGroup) / 8 + lane % 4;
#pragma unroll
      for (int c = 0; c < kChunks; ++c) activations[i][c] = row < m ? from[4 * c] : uint4{};
    }
    if (group + WARPS < groups) load(group + WARPS);
#pragma unroll
    for (int j = 0; j < kColumnBlocks; ++j) {
      Pair scales = bits_as<Pair>(factors[j].x), zeros = bits_as<Pair>(factors[j].y);
      Pair scale[2] = {__low2bfloat162(scales), __high2bfloat162(scales)};
      Pair zero[2] = {__low2bfloat162(zeros), __high2bfloat162(zeros)};
#pragma unroll
      for (int step = 0; step < 2 * kChunks; ++step) {
        auto weights = dequantise(reinterpret_cast<uint32_t*>(words[j])[step], scale, zero);
#pragma unroll
        for (int i = 0; i < kRowBlocks; ++i) {
          auto right = bits_as<Mma::FragmentB>(reinterpret_cast<uint2*>(activations[i])[step]);
          Mma()(sum[j][i], weights, right, sum[j][i]);
        }
      }
    }
  }

  let_next_kernel_start();

  // Two rounds halve the shared memory. The order is fixed, so results repeat bit for bit.
  constexpr int kValues = kColumnBlocks * kRowBlocks * 4;
  float* own = reinterpret_cast<float*>(sum);
  if (warp >= WARPS / 2) {
#pragma unroll
    for (int v = 0; v < kValues; ++v) sums[warp - WARPS / 2][v][lane] = own[v];
  }
  __syncthreads();
  if (warp < WARPS / 2) {
#pragma unroll
    for (int v = 0; v < kValues; ++v) sums[warp][v][lane] += own[v];
  }
  __syncthreads();
  for (int v = warp; v < kValues; v += WARPS) {
    float total = 0;
#pragma unroll
    for (int w = 0; w < WARPS / 2; ++w) total += sums[w][v][lane];
    int row = m0 + v / 4 % kRowBlocks * 8 + lane % 4 * 2 + v % 2;
    int column = (block0 + v / 4 / kRowBlocks) * 16 + v / 2 % 2 * 8 + lane / 4;
    if (row < m) out[size_t(row) * n + column] = __float2bfloat16(total);
  }
}

}  // namespace

size_t gemm_workspace(const Call*) { return 0; }

const char* gemm_run(const Call* call, cudaStream_t stream) {
  if (call->group != kGroup || call->n % TILE_N) return "unsupported group size or N";
  int tiles = (call->m + TILE_M - 1) / TILE_M * (call->n / TILE_N);
  launch_dependent(int4_decode, tiles, WARPS * 32, stream, static_cast<const uint4*>(call->a),
                   static_cast<const uint4*>(call->b), static_cast<const uint2*>(call->first_extra),
                   static_cast<__nv_bfloat16*>(call->out), call->m, call->n, call->k);
  return launch_error();
}
