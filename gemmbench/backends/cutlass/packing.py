"""Laying operands out for each CUTLASS kernel. INT4 codes come in as K×N int8, from -8 to 7."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor


def _nibbles(codes: "Tensor") -> "Tensor":
    """Two codes a byte, the first in the low nibble."""
    pairs = codes.reshape(-1, 2) & 15
    return pairs[:, 0] | pairs[:, 1] << 4


def pack_plain(a: "Tensor", codes: "Tensor", *factors: "Tensor") -> tuple["Tensor", ...]:
    return a, _nibbles(codes.t()), *factors


def pack_reordered(a: "Tensor", codes: "Tensor", *factors: "Tensor") -> tuple["Tensor", ...]:
    """`Block` in sm90_int4.cu: 16×16 blocks, N fastest, each thread's eight codes in one word."""
    k, n = codes.shape
    # k is (block, half, thread, pair), and n is (block, half, thread).
    parts = codes.reshape(k // 16, 2, 4, 2, n // 16, 2, 8)
    return a, _nibbles(parts.permute(0, 4, 6, 2, 3, 1, 5)), *factors


def pack_lookup(a: "Tensor", codes: "Tensor", scales: "Tensor") -> tuple["Tensor", ...]:
    """Each scale becomes its products with -8 to -1. A positive code indexes their negations."""
    import torch

    products = scales.float()[..., None] * torch.arange(-8, 0, device=scales.device)
    return a, _nibbles(torch.where(codes > 0, 8 - codes, codes).t()), products.to(scales.dtype)


def pack_fragments(
    a: "Tensor", codes: "Tensor", scales: "Tensor", zeros: "Tensor"
) -> tuple["Tensor", ...]:
    """For sm80_int4.cu: each lane's MMA fragments in turn, as codes from 0 to 15.

    A sum does not care about the order of k, so a lane takes the eight that lie together in A.
    """
    import torch

    k, n = codes.shape
    # k is (group, load, chunk, lane, step, register, pair), and n is (block, half, lane).
    parts = (codes + 8).reshape(k // 128, 2, 2, 4, 2, 2, 2, n // 16, 2, 8)
    factors = torch.stack([scales, zeros]).view(2, k // 128, n // 16, 2, 8)
    packed = _nibbles(parts.permute(7, 0, 1, 9, 3, 2, 4, 6, 5, 8))
    return a, packed, factors.permute(2, 1, 4, 0, 3).contiguous()


def pack_block_scales(
    a: "Tensor", b: "Tensor", scale_a: "Tensor", scale_b: "Tensor", rows: int = 128
) -> tuple["Tensor", ...]:
    """For sm90_fp8_block.cu, whose tile has `rows` of A's scales and one of B's at each step of K.

    Older releases also read scales for the idle tiles that fill up a swizzle or a cluster. Along M
    those are fewer than the real tiles, so the reads end in the second copy. Along N the tiles are
    rounded up to as many as 16, so B's scales are padded.
    """
    by_column = _in_both_orders(scale_b.t(), per_tile=1, padded_to=16)
    return a, b, _in_both_orders(scale_a, per_tile=rows, padded_to=128), by_column


def _in_both_orders(scales: "Tensor", *, per_tile: int, padded_to: int) -> "Tensor":
    """Tile by tile, and then with rows fastest, so that saved inputs suit every release."""
    import torch

    padded = torch.nn.functional.pad(scales, (0, 0, 0, -len(scales) % padded_to))
    by_tile = padded.unflatten(0, (-1, per_tile)).transpose(1, 2)
    return torch.cat([by_tile.flatten(), padded.t().flatten()])
