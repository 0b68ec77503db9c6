"""A grouped GEMM with TMA loads. The groups' sizes are read on the GPU, so a graph can hold it."""

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from gemmbench.backends.triton.portable import tile_position
from gemmbench.model.measurement import Tile

_WARP = 32  # up to this many groups share one compilation


@triton.jit(do_not_specialize=["count", "k"])
def grouped_gemm(
    a: tl.tensor,
    b: tl.tensor,
    offsets: tl.tensor,
    out: tl.tensor,
    count: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    MOST_GROUPS: tl.constexpr,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
    block_k: tl.constexpr,
    group_m: tl.constexpr,
) -> None:
    groups = tl.arange(0, MOST_GROUPS)
    ends = tl.load(offsets + groups, mask=groups < count, other=0)
    starts = tl.load(offsets + groups - 1, mask=(groups > 0) & (groups < count), other=0)
    heights = tl.cdiv(ends - starts, block_m)  # in tiles, since each group starts a new one
    tiles_m, tiles_n = tl.sum(heights), tl.cdiv(n, block_n)
    if tl.program_id(0) >= tiles_m * tiles_n:
        return
    tile_m, tile_n = tile_position(tl.program_id(0), tiles_m, tiles_n, group_m)
    above = tl.cumsum(heights, 0) - heights
    ours = (above <= tile_m) & (tile_m < above + heights)
    group, end = tl.sum(tl.where(ours, groups, 0)), tl.sum(tl.where(ours, ends, 0))
    row = tl.sum(tl.where(ours, starts + (tile_m - above) * block_m, 0))

    total = tl.zeros((block_m, block_n), tl.float32)
    for step in range(tl.cdiv(k, block_k)):
        left = a.load([row, step * block_k])
        right = b.load([group, tile_n * block_n, step * block_k]).reshape(block_n, block_k)
        total = tl.dot(left, right.T, total)
    # A tile may run into the next group's rows, so a masked store takes TMA's place.
    rows, columns = row + tl.arange(0, block_m), tile_n * block_n + tl.arange(0, block_n)
    inside = (rows[:, None] < end) & (columns[None, :] < n)
    tl.store(out + rows.to(tl.int64)[:, None] * n + columns[None, :], total, mask=inside)


def launch_grouped(a: Tensor, b: Tensor, offsets: Tensor, *, out: Tensor, tile: Tile) -> None:
    (count, k, n), m = b.shape, len(a)
    most_tiles_m = m // tile["block_m"] + min(count, m)  # each group may end in a partial one
    grouped_gemm[(most_tiles_m * triton.cdiv(n, tile["block_n"]),)](
        TensorDescriptor(a, [m, k], [k, 1], [tile["block_m"], tile["block_k"]]),
        TensorDescriptor(b, [count, n, k], [n * k, k, 1], [1, tile["block_n"], tile["block_k"]]),
        offsets,
        out,
        count,
        n,
        k,
        MOST_GROUPS=max(triton.next_power_of_2(count), _WARP),
        **tile,
    )
