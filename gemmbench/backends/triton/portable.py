"""Triton GEMMs from plain loads, for every Triton 3 and every GPU that it supports."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from gemmbench.model.measurement import Tile

_HOPPER = 9


@triton.jit
def tile_position(
    index: tl.tensor, tiles_m: tl.tensor, tiles_n: tl.tensor, GROUP_M: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """Walks bands of GROUP_M tile rows, so that tiles that run together share operands in L2."""
    band, within = index // (GROUP_M * tiles_n), index % (GROUP_M * tiles_n)
    height = tl.minimum(tiles_m - band * GROUP_M, GROUP_M)
    return band * GROUP_M + within % height, within // height


@triton.jit
def scaled(
    total: tl.tensor,
    scale_a: tl.tensor,
    scale_b: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    SCALING: tl.constexpr,
) -> tl.tensor:
    if SCALING == "tensor":
        total *= tl.load(scale_a) * tl.load(scale_b)
    if SCALING == "row":
        total *= tl.load(scale_a + rows, mask=rows < m)[:, None]
        total *= tl.load(scale_b + columns, mask=columns < n)[None, :]
    return total


@triton.jit
def wait_for_previous_kernel() -> None:
    """For `launch_pdl`, from sm90. Triton's own gdc_wait does not compile in 3.4."""
    tl.inline_asm_elementwise("griddepcontrol.wait; // $0", "=r", [], tl.int32, False, 1)


@triton.jit
def let_next_kernel_start() -> None:
    tl.inline_asm_elementwise(
        "griddepcontrol.launch_dependents; // $0", "=r", [], tl.int32, False, 1
    )


@triton.jit
def dense_gemm(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    scale_a: tl.tensor,
    scale_b: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    a_row_stride: tl.tensor,
    a_k_stride: tl.tensor,
    b_k_stride: tl.tensor,
    b_column_stride: tl.tensor,
    PRECISION: tl.constexpr,
    SCALING: tl.constexpr,
    PROMOTE: tl.constexpr,
    BY_HAND: tl.constexpr,
    WHOLE_K: tl.constexpr,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    block_k: tl.constexpr,
) -> None:
    tile_m, tile_n = tile_position(tl.program_id(0), tl.cdiv(m, block_m), tl.cdiv(n, block_n), 8)
    rows = tile_m * block_m + tl.arange(0, block_m)
    columns = tile_n * block_n + tl.arange(0, block_n)
    steps = tl.arange(0, block_k)
    # Wrapping round spares the loop a mask. The store drops what was computed twice.
    a += (rows % m).to(tl.int64)[:, None] * a_row_stride + steps[None, :] * a_k_stride
    b += steps[:, None] * b_k_stride + (columns % n).to(tl.int64)[None, :] * b_column_stride
    total = tl.zeros((block_m, block_n), tl.float32)
    for done in range(0, k, block_k):
        if WHOLE_K:
            left, right = tl.load(a), tl.load(b)
        else:
            left = tl.load(a, mask=steps[None, :] < k - done, other=0.0)
            right = tl.load(b, mask=steps[:, None] < k - done, other=0.0)
        if BY_HAND:  # without the argument, Triton would fold the addition back into the dot
            total += tl.dot(left, right, max_num_imprecise_acc=block_k)
        elif PROMOTE:
            total = tl.dot(left, right, total, max_num_imprecise_acc=block_k)
        else:
            total = tl.dot(left, right, total, input_precision=PRECISION)
        a += block_k * a_k_stride
        b += block_k * b_k_stride
    total = scaled(total, scale_a, scale_b, rows, columns, m, n, SCALING)
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(out + rows.to(tl.int64)[:, None] * n + columns[None, :], total, mask=inside)


@triton.jit
def int4_gemm(
    a: tl.tensor,
    codes: tl.tensor,
    scales: tl.tensor,
    zeros: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    GROUP: tl.constexpr,
) -> None:
    """Computes the transpose, since tensor cores take only their first operand from registers."""
    tile_m, tile_n = tile_position(tl.program_id(0), tl.cdiv(m, block_m), tl.cdiv(n, block_n), 8)
    rows = tile_m * block_m + tl.arange(0, block_m)
    columns = tile_n * block_n + tl.arange(0, block_n)
    steps = tl.arange(0, GROUP // 2)
    a += steps[:, None] + (rows % m).to(tl.int64)[None, :] * k
    codes += (columns % n).to(tl.int64)[:, None] * (k // 2) + steps[None, :]
    total = tl.zeros((block_n, block_m), tl.float32)
    for group in range(0, k // GROUP):
        packed = tl.load(codes + group * (GROUP // 2))
        scale = tl.load(scales + group * n + columns % n).to(tl.float32)[:, None]
        zero = tl.load(zeros + group * n + columns % n).to(tl.float32)[:, None]
        for half in tl.static_range(2):
            # 0x4B000000 is 2²³, whose last place is 1: cheaper than converting an integer.
            raised = ((packed.to(tl.int32) >> 4 * half) & 15) | 0x4B000000
            code = raised.to(tl.float32, bitcast=True) - (2.0**23 + 8)
            activations = tl.load(a + group * GROUP + half * (GROUP // 2))
            total = tl.dot((code * scale + zero).to(tl.bfloat16), activations, total)
    inside = (rows[None, :] < m) & (columns[:, None] < n)
    tl.store(out + rows.to(tl.int64)[None, :] * n + columns[:, None], total, mask=inside)


def _grid(out: Tensor, tile: Tile) -> tuple[int]:
    return (triton.cdiv(len(out), tile["block_m"]) * triton.cdiv(out.shape[1], tile["block_n"]),)


def launch_dense(
    a: Tensor, b: Tensor, scales: tuple[Tensor, ...], out: Tensor, tile: Tile, **modes: Any
) -> None:
    k = len(b)
    # Ada's FP8 sums are as narrow as Hopper's, and Triton promotes them only on Hopper.
    by_hand = modes["PROMOTE"] and torch.cuda.get_device_properties(a.device).major < _HOPPER
    dense_gemm[_grid(out, tile)](
        *(a, b, out, *(scales or (out, out)), *out.shape, k, *a.stride(), *b.stride()),
        BY_HAND=by_hand,
        WHOLE_K=k % tile["block_k"] == 0,
        **modes,
        **tile,
    )


def pack_int4(codes: Tensor, group: int) -> Tensor:
    """A byte holds a code from each half of a group, so that unpacking moves nothing."""
    halves = (codes.t() + 8).to(torch.uint8).reshape(codes.shape[1], -1, 2, group // 2)
    return (halves[:, :, 0] | halves[:, :, 1] << 4).contiguous()


def launch_int4(a: Tensor, codes: Tensor, *factors: Tensor, out: Tensor, tile: Tile) -> None:
    int4_gemm[_grid(out, tile)](
        a, codes, *factors, out, *out.shape, a.shape[1], GROUP=2 * codes.shape[2], **tile
    )
