"""MXFP8, MXFP4 and NVFP4 by tl.dot_scaled, which widens them to bfloat16 before Blackwell."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gemmbench.backends.triton.portable import tile_position
from gemmbench.model.measurement import Tile


@triton.jit
def load_along_k(
    matrix: tl.tensor, rows: tl.tensor, step: tl.tensor, width: tl.tensor, BLOCK: tl.constexpr
) -> tl.tensor:
    """One step's block of a matrix whose rows have `width` elements, with zeros past their end."""
    along = step * BLOCK + tl.arange(0, BLOCK)[None, :]
    return tl.load(matrix + rows[:, None] * width + along, mask=along < width, other=0.0)


@triton.jit(do_not_specialize=["m"])
def microscaled_gemm(
    a: tl.tensor,
    b: tl.tensor,
    scale_a: tl.tensor,
    scale_b: tl.tensor,
    tensor_scale_a: tl.tensor,
    tensor_scale_b: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    row_bytes: tl.tensor,
    ELEMENT: tl.constexpr,
    SCALED_BYTES: tl.constexpr,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    block_bytes: tl.constexpr,
) -> None:
    """Every operand has K last, and SCALED_BYTES of its codes share a scale."""
    tile_m, tile_n = tile_position(tl.program_id(0), tl.cdiv(m, block_m), tl.cdiv(n, block_n), 8)
    rows = tile_m * block_m + tl.arange(0, block_m)
    columns = tile_n * block_n + tl.arange(0, block_n)
    # Wrapping round spares the loop a mask. The store drops what was computed twice.
    of_a, of_b = (rows % m).to(tl.int64), (columns % n).to(tl.int64)
    row_scales = row_bytes // SCALED_BYTES
    total = tl.zeros((block_m, block_n), tl.float32)
    for step in range(tl.cdiv(row_bytes, block_bytes)):
        left = load_along_k(a, of_a, step, row_bytes, block_bytes)
        right = load_along_k(b, of_b, step, row_bytes, block_bytes)
        left_scales = load_along_k(scale_a, of_a, step, row_scales, block_bytes // SCALED_BYTES)
        right_scales = load_along_k(scale_b, of_b, step, row_scales, block_bytes // SCALED_BYTES)
        total = tl.dot_scaled(left, left_scales, ELEMENT, right.T, right_scales, ELEMENT, total)
    if tensor_scale_a is not None:
        total *= tl.load(tensor_scale_a) * tl.load(tensor_scale_b)
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    tl.store(out + rows.to(tl.int64)[:, None] * n + columns[None, :], total, mask=inside)


def pack_microscaled(
    a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, *tensor_scales: Tensor
) -> tuple[Tensor, ...]:
    """With K last, and four-bit codes two to a byte, the first in the low bits."""
    codes = [x[:, ::2] | x[:, 1::2] << 4 if x.dtype == torch.uint8 else x for x in (a, b.t())]
    return *(x.contiguous() for x in (*codes, scale_a, scale_b.t())), *tensor_scales


def launch_microscaled(
    a: Tensor,
    b: Tensor,
    scale_a: Tensor,
    scale_b: Tensor,
    tensor_scale_a: Tensor | None = None,
    tensor_scale_b: Tensor | None = None,
    *,
    out: Tensor,
    tile: Tile,
) -> None:
    (m, n), row_bytes = out.shape, a.shape[1]
    microscaled_gemm[(triton.cdiv(m, tile["block_m"]) * triton.cdiv(n, tile["block_n"]),)](
        a,
        b,
        scale_a,
        scale_b,
        tensor_scale_a,
        tensor_scale_b,
        out,
        m,
        n,
        row_bytes,
        ELEMENT="e2m1" if a.dtype == torch.uint8 else "e4m3",
        SCALED_BYTES=row_bytes // scale_a.shape[1],
        **tile,
    )
