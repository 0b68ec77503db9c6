"""A TMA GEMM for shapes with few tiles: K is split among programs, and A and B may swap."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from gemmbench.backends.triton.portable import (
    let_next_kernel_start,
    scaled,
    tile_position,
    wait_for_previous_kernel,
)
from gemmbench.model.measurement import Tile

_SUMMED_BLOCK = 512


@triton.jit
def add_product(
    total: tl.tensor,
    of_a: tl.tensor,
    of_b: tl.tensor,
    PRECISION: tl.constexpr,
    PROMOTE: tl.constexpr,
    swap: tl.constexpr,
) -> tl.tensor:
    """Tensor cores need 64 rows of their first operand, and 8 of their second: hence `swap`."""
    left, right = of_b if swap else of_a, (of_a if swap else of_b).T
    if PROMOTE:
        total = tl.dot(left, right, total, max_num_imprecise_acc=of_a.shape[1])
    else:
        total = tl.dot(left, right, total, input_precision=PRECISION)
    return total


@triton.jit
def store_sums(
    sums: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    first_row: tl.tensor,
    where: tl.tuple,
    SCALING: tl.constexpr,
) -> None:
    """Rows before `first_row` belong to the tile above."""
    out, partial, scale_a, scale_b, m, n, splits = where
    rows, columns = row + tl.arange(0, sums.shape[0]), column + tl.arange(0, sums.shape[1])
    result = scaled(sums, scale_a, scale_b, rows, columns, m, n, SCALING)
    places = (rows.to(tl.int64) + tl.program_id(1) * m)[:, None] * n + columns[None, :]
    inside = ((rows >= first_row) & (rows < m))[:, None] & (columns < n)[None, :]
    if splits == 1:
        tl.store(out + places, result, mask=inside)
    else:
        tl.store(partial + places, result, mask=inside)


@triton.jit(do_not_specialize=["m", "k", "splits"])
def split_gemm(
    a: tl.tensor,
    more_of_a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    partial: tl.tensor,
    scale_a: tl.tensor,
    scale_b: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    splits: tl.tensor,
    PRECISION: tl.constexpr,
    SCALING: tl.constexpr,
    PROMOTE: tl.constexpr,
    ROWS: tl.constexpr,
    MORE_ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    block_k: tl.constexpr,
    swap: tl.constexpr,
) -> None:
    """Blocks are powers of two, so a tile of 160 or 192 rows takes a second one, of MORE_ROWS."""
    tiles_m, tiles_n = tl.cdiv(m, ROWS + MORE_ROWS), tl.cdiv(n, COLUMNS)
    tile_m, tile_n = tile_position(tl.program_id(0), tiles_m, tiles_n, 16)
    first_row, column = tile_m * (ROWS + MORE_ROWS), tile_n * COLUMNS
    # TMA is slow on rows past the end, so the last tile moves up to overlap its neighbour.
    row = tl.minimum(first_row, tl.maximum(m - (ROWS + MORE_ROWS), 0))
    steps, split = tl.cdiv(k, block_k), tl.program_id(1)
    total = tl.zeros((COLUMNS, ROWS) if swap else (ROWS, COLUMNS), tl.float32)
    more = tl.zeros((COLUMNS, MORE_ROWS if MORE_ROWS else ROWS), tl.float32)
    wait_for_previous_kernel()
    for step in range(split * steps // splits, (split + 1) * steps // splits):
        of_a, of_b = a.load([row, step * block_k]), b.load([column, step * block_k])
        total = add_product(total, of_a, of_b, PRECISION, PROMOTE, swap)
        if MORE_ROWS:
            below = more_of_a.load([row + ROWS, step * block_k])
            more = add_product(more, below, of_b, PRECISION, PROMOTE, swap)
    let_next_kernel_start()
    where = (out, partial, scale_a, scale_b, m, n, splits)
    store_sums(total.T if swap else total, row, column, first_row, where, SCALING)
    if MORE_ROWS:
        store_sums(more.T, row + ROWS, column, first_row, where, SCALING)


@triton.jit(do_not_specialize=["splits"])
def sum_splits(
    partial: tl.tensor, out: tl.tensor, size: tl.tensor, splits: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """In a fixed order, unlike atomics, so that results repeat bit for bit."""
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    partial += places
    let_next_kernel_start()
    wait_for_previous_kernel()
    for _ in range(splits):
        total += tl.load(partial, mask=places < size, other=0.0)
        partial += size
    tl.store(out + places, total, mask=places < size)


def launch_split(
    a: Tensor, b: Tensor, scales: tuple[Tensor, ...], out: Tensor, tile: Tile, **modes: Any
) -> None:
    """With `swap`, the tile's N runs along the problem's M."""
    (m, n), k, splits = out.shape, len(b), tile.get("splits", 1)
    height, columns = (tile["block_m"], tile["block_n"])[:: -1 if tile["swap"] else 1]
    rows = triton.next_power_of_2(height + 1) // 2

    def described(tensor: Tensor, size: int, block: int) -> TensorDescriptor:
        return TensorDescriptor(tensor, [size, k], [k, 1], [block, tile["block_k"]])

    partial = torch.empty(splits * m * n if splits > 1 else 1, dtype=torch.float32, device=a.device)
    split_gemm[triton.cdiv(m, height) * triton.cdiv(n, columns), splits](
        described(a, m, rows),
        described(a, m, height - rows) if height > rows else None,
        described(b, n, columns),
        *(out, partial, *(scales or (out, out)), m, n, k, splits),
        ROWS=rows,
        MORE_ROWS=height - rows,
        COLUMNS=columns,
        launch_pdl=True,
        **{key: tile[key] for key in ("block_k", "swap", "num_warps", "num_stages")},
        **modes,
    )
    if splits > 1:
        sum_splits[(triton.cdiv(m * n, _SUMMED_BLOCK),)](
            partial, out, m * n, splits, BLOCK=_SUMMED_BLOCK, launch_pdl=True
        )
