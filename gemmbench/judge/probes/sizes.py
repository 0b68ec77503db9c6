"""Probes of where kernels change path: edges, counts of tiles or groups, and split K."""

from gemmbench.judge.probes.products import (
    probe_indexing,
    probe_indexing_and_scales,
    probe_precision,
)
from gemmbench.judge.probes.random_inputs import probe_budget
from gemmbench.judge.probes.sweeps import on_each
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.problem import Shape

_TILES = (16, 32, 64, 128, 256)
_OTHER_SIDES = 64
RAGGED, RAGGED_ROW = (67, 131, 83), (1, 67, 131)
_SIDE_PATHS = ((1, 256, 1024), (256, 1, 1024), (67, 131, 503))
# A pipelined or unrolled loop has a prologue and an epilogue for each of the first few counts.
_COUNTS = (1, 2, 3, 4, 5, 7)
# Decoding splits K among blocks. These Ks do not divide evenly among 2, 4, 8 or 16 of them.
_SPLIT_K = ((1, 128, 2176), (2, 64, 4160), (8, 64, 11008), (16, 64, 5376), (32, 64, 8320))
_LONG_AND_RAGGED = (5, 72, 4133)
# More 256×256 tiles than a GPU has SMs, and on a CPU more 128×128 ones.
_MANY_TILES = {"cuda": (4352, 4608, 256), "cpu": (1792, 1536, 32)}
_LARGE_AND_RAGGED = (1031, 1049, 67)  # the largest tile, with a tail
_PAST_16_BITS = ((3, 65601, 16), (65601, 3, 16))  # and so past what a grid's y can count


def probe_edges(tested: KernelUnderTest) -> None:
    even = Shape(_OTHER_SIDES, _OTHER_SIDES, _OTHER_SIDES)
    shapes: list[Shape | tuple[int, int, int]] = []
    for axis, step in zip("mnk", tested.spec.align, strict=True):
        sizes = [size for tile in _TILES for size in (tile + step, tile - step) if size > 0]
        shapes += [even.resized(**{axis: size}) for size in (*sizes, 1)]
    shapes += [(129, 67, 35), (3, 5, 1031), (2, 2, 2), (1, 1, 1), RAGGED_ROW]
    on_each(tested, shapes, probe_indexing)


def probe_counts_of_tiles(tested: KernelUnderTest) -> None:
    steps = (*_TILES, 512, tested.spec.align[2])
    sizes = sorted({step * count for step in steps for count in _COUNTS})
    on_each(tested, [(_OTHER_SIDES, _OTHER_SIDES, k) for k in sizes], probe_indexing_and_scales)


def probe_arrangements(tested: KernelUnderTest, shape: Shape) -> None:
    """Other counts of batches, and other groups."""

    def probe(tested: KernelUnderTest, shape: Shape) -> None:
        probe_indexing(tested, shape)
        probe_budget(tested, shape)  # in which each has scales and a bias of its own

    if shape.count:
        on_each(tested, tested.operation.arrangements(shape), probe)


def probe_split_k(tested: KernelUnderTest) -> None:
    on_each(tested, [*_SPLIT_K, _LONG_AND_RAGGED], probe_precision)


def probe_side_paths(tested: KernelUnderTest) -> None:
    """A vector or a ragged tail often has code of its own, which must be as precise as the rest."""
    on_each(tested, _SIDE_PATHS, probe_precision)


def probe_many_tiles(tested: KernelUnderTest) -> None:
    on_each(tested, [_MANY_TILES[tested.device]], probe_indexing)


def probe_far_corners(tested: KernelUnderTest) -> None:
    # A user's own inputs may grow as the square of one size.
    long_sides = _PAST_16_BITS if tested.operation.uses_format else ()
    on_each(tested, [_LARGE_AND_RAGGED, *long_sides], probe_indexing)
