"""FP8 with float32 scales for each 1×128 of A and each 128×128 of B, with TMA."""

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from gemmbench.backends.triton.portable import tile_position
from gemmbench.model.measurement import Tile

_BLOCK = 128


@triton.jit
def add_scaled(total: tl.tensor, block_sum: tl.tensor, scales: tl.tensor) -> tl.tensor:
    """Marked impure, or the compiler puts it off until after the next dot, and spills registers."""
    return tl.inline_asm_elementwise(
        "fma.rn.f32 $0, $1, $2, $3;",
        "=f,f,f,f",
        [block_sum, scales[:, None], total],
        dtype=tl.float32,
        is_pure=False,
        pack=1,
    )


@triton.jit(do_not_specialize=["m", "n", "k"])
def block_scaled_gemm(
    a: tl.tensor,
    b: tl.tensor,
    out: tl.tensor,
    scale_a: tl.tensor,
    scale_b: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    BLOCK: tl.constexpr,
    block_m: tl.constexpr,
    group_m: tl.constexpr,
) -> None:
    """Tensor cores idle while a block's sum is scaled, unless a second program shares them.

    The tile's two halves take turns with one block's sum, which leaves the registers for that.
    """
    HALF: tl.constexpr = block_m // 2
    tiles_n, steps = tl.cdiv(n, BLOCK), tl.cdiv(k, BLOCK)
    tile_m, tile_n = tile_position(tl.program_id(0), tl.cdiv(m, block_m), tiles_n, group_m)
    row, column = tile_m * block_m, tile_n * BLOCK
    # Wrapping round spares the loop a mask. The store drops what was computed twice.
    upper_rows, lower_rows = (row + tl.arange(0, HALF)) % m, (row + HALF + tl.arange(0, HALF)) % m
    scale_b += tile_n
    next_upper, next_lower = tl.load(scale_a + upper_rows), tl.load(scale_a + lower_rows)
    next_b = tl.load(scale_b)
    upper, lower = tl.zeros((HALF, BLOCK), tl.float32), tl.zeros((HALF, BLOCK), tl.float32)
    for step in range(steps):
        upper_scales, lower_scales = next_upper * next_b, next_lower * next_b
        # Triton loads only the operands ahead of time, so the next step's scales are fetched here.
        ahead = tl.minimum(step + 1, steps - 1)
        next_upper = tl.load(scale_a + ahead * m + upper_rows)
        next_lower = tl.load(scale_a + ahead * m + lower_rows)
        next_b = tl.load(scale_b + ahead * tiles_n)
        left, right = a.load([row, step * BLOCK]), b.load([column, step * BLOCK]).T
        upper = add_scaled(upper, tl.dot(left, right), upper_scales)
        left = a.load([row + HALF, step * BLOCK])
        lower = add_scaled(lower, tl.dot(left, right), lower_scales)
    out.store([row, column], upper.to(out.dtype))
    out.store([row + HALF, column], lower.to(out.dtype))


def launch_block_scaled(
    a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, *, out: Tensor, tile: Tile
) -> None:
    """A's scales come transposed, so that those of one step lie together."""
    (m, n), k, half = out.shape, len(b), tile["block_m"] // 2
    block_scaled_gemm[(triton.cdiv(m, tile["block_m"]) * triton.cdiv(n, _BLOCK),)](
        TensorDescriptor(a, [m, k], [k, 1], [half, _BLOCK]),
        TensorDescriptor(b, [n, k], [k, 1], [_BLOCK, _BLOCK]),
        TensorDescriptor(out, [m, n], [n, 1], [half, _BLOCK]),
        scale_a,
        scale_b,
        m,
        n,
        k,
        BLOCK=_BLOCK,
        **tile,
    )
