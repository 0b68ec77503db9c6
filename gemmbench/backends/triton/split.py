"""A TMA GEMM for shapes with few tiles: K is split among programs, and A and B may swap."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from gemmbench.backends.triton.portable import scaled
from gemmbench.model.measurement import Tile

_SUMMED_BLOCK = 512


@triton.jit(do_not_specialize=["m", "k", "splits"])
def split_gemm(
    first: tl.tensor,
    second: tl.tensor,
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
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    block_k: tl.constexpr,
    swap: tl.constexpr,
) -> None:
    """Tensor cores need 64 rows of their first operand, and 8 of their second: hence `swap`."""
    ROWS: tl.constexpr = block_n if swap else block_m
    COLUMNS: tl.constexpr = block_m if swap else block_n
    # Tiles that share a block of B run together, so that it is read from memory once.
    tiles_m, split = tl.cdiv(m, ROWS), tl.program_id(1)
    row, column = tl.program_id(0) % tiles_m * ROWS, tl.program_id(0) // tiles_m * COLUMNS
    steps = tl.cdiv(k, block_k)
    total = tl.zeros((block_m, block_n), tl.float32)
    for step in range(split * steps // splits, (split + 1) * steps // splits):
        left = first.load([column if swap else row, step * block_k])
        right = second.load([row if swap else column, step * block_k]).T
        if PROMOTE:
            total = tl.dot(left, right, total, max_num_imprecise_acc=block_k)
        else:
            total = tl.dot(left, right, total, input_precision=PRECISION)
    rows, columns = row + tl.arange(0, ROWS), column + tl.arange(0, COLUMNS)
    result = scaled(total.T if swap else total, scale_a, scale_b, rows, columns, m, n, SCALING)
    places = (rows.to(tl.int64) + split * m)[:, None] * n + columns[None, :]
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    if splits == 1:
        tl.store(out + places, result, mask=inside)
    else:
        tl.store(partial + places, result, mask=inside)


@triton.jit(do_not_specialize=["splits"])
def sum_splits(
    partial: tl.tensor, out: tl.tensor, size: tl.tensor, splits: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """In a fixed order, unlike atomics, so that results repeat bit for bit."""
    places = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros((BLOCK,), tl.float32)
    partial += places
    for _ in range(splits):
        total += tl.load(partial, mask=places < size, other=0.0)
        partial += size
    tl.store(out + places, total, mask=places < size)


def launch_split(
    a: Tensor, b: Tensor, scales: tuple[Tensor, ...], out: Tensor, tile: Tile, **modes: Any
) -> None:
    (m, n), k, splits = out.shape, len(b), tile.get("splits", 1)
    sides = [(a, m), (b, n)][:: -1 if tile["swap"] else 1]
    blocks = tile["block_m"], tile["block_n"]
    descriptors, tiles = [], 1
    for (tensor, size), block in zip(sides, blocks, strict=True):
        descriptors.append(TensorDescriptor(tensor, [size, k], [k, 1], [block, tile["block_k"]]))
        tiles *= triton.cdiv(size, block)
    partial = torch.empty(splits * m * n if splits > 1 else 1, dtype=torch.float32, device=a.device)
    compiled_in = {key: tile[key] for key in tile if key not in ("split_k", "splits", "resident")}
    split_gemm[tiles, splits](
        *descriptors, out, partial, *(scales or (out, out)), m, n, k, splits, **modes, **compiled_in
    )
    if splits > 1:
        sum_splits[(triton.cdiv(m * n, _SUMMED_BLOCK),)](
            partial, out, m * n, splits, BLOCK=_SUMMED_BLOCK
        )
