"""Unsigned INT4 weights with integer zero points, as in GPTQ and AWQ, from plain loads."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from gemmbench.backends.triton.portable import pack_int4, tile_position
from gemmbench.model.measurement import Tile


@triton.jit
def raised(nibbles: tl.tensor) -> tl.tensor:
    """128 + each, in bfloat16. 0x4300 is 128, whose last place is 1, so nothing is converted."""
    bits = nibbles.to(tl.uint16) | 0x4300  # which early releases widen to 32 bits
    return bits.to(tl.uint16).to(tl.bfloat16, bitcast=True)


@triton.jit(do_not_specialize=["m"])
def uint4_gemm(
    a: tl.tensor,
    codes: tl.tensor,
    factors: tl.tensor,
    out: tl.tensor,
    m: tl.tensor,
    n: tl.tensor,
    k: tl.tensor,
    GROUP: tl.constexpr,
    block_m: tl.constexpr,
    block_n: tl.constexpr,
) -> None:
    """Computes the transpose, since tensor cores take only their first operand from registers."""
    tile_m, tile_n = tile_position(tl.program_id(0), tl.cdiv(m, block_m), tl.cdiv(n, block_n), 8)
    rows = tile_m * block_m + tl.arange(0, block_m)
    columns = tile_n * block_n + tl.arange(0, block_n)
    steps = tl.arange(0, GROUP // 2)
    # Wrapping round spares the loop a mask. The store drops what was computed twice.
    a += steps[:, None] + (rows % m).to(tl.int64)[None, :] * k
    codes += (columns % n).to(tl.int64)[:, None] * (k // 2) + steps[None, :]
    total = tl.zeros((block_n, block_m), tl.float32)
    for group in range(0, k // GROUP):
        packed = tl.load(codes + group * (GROUP // 2))
        both = tl.load(factors + group * n + columns % n)[:, None]
        scale, zero = (both >> 16).to(tl.int16).to(tl.bfloat16, bitcast=True), raised(both & 15)
        for half in tl.static_range(2):
            weights = (raised((packed >> 4 * half) & 15) - zero) * scale
            activations = tl.load(a + group * GROUP + half * (GROUP // 2))
            total = tl.dot(weights.to(tl.bfloat16), activations, total)
    inside = (rows[None, :] < m) & (columns[:, None] < n)
    tl.store(out + rows.to(tl.int64)[None, :] * n + columns[:, None], total, mask=inside)


def pack_uint4(a: Tensor, codes: Tensor, scales: Tensor, zero_points: Tensor) -> tuple[Tensor, ...]:
    """A scale shares a word with its zero point, since Triton loads no less ahead of time."""
    factors = scales.view(torch.int16).int() << 16 | zero_points
    return a, pack_int4(codes.char() - 8, len(codes) // len(scales)), factors  # which adds the 8


def launch_uint4(a: Tensor, codes: Tensor, factors: Tensor, *, out: Tensor, tile: Tile) -> None:
    (m, n), k = out.shape, a.shape[1]
    uint4_gemm[(triton.cdiv(m, tile["block_m"]) * triton.cdiv(n, tile["block_n"]),)](
        a, codes, factors, out, m, n, k, GROUP=k // len(factors), **tile
    )
