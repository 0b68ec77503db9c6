"""The tiles that `gemmbench tune` tries for CUTLASS kernels. Each shape of tile costs a build."""

from gemmbench.backends.backend import ANY_SHAPE, Candidates, elements_in
from gemmbench.model.measurement import Tile

_SWIZZLE_BYTES = 128  # a step along K of this size fills one swizzle of shared memory


def _sm80(m: int, n: int, k: int, warp_m: int, warp_n: int, stages: int) -> Tile:
    sizes = {"tile_m": m, "tile_n": n, "tile_k": k}
    return sizes | {"warp_m": warp_m, "warp_n": warp_n, "stages": stages}


def _sm90(m: int, n: int, k: int, cluster: tuple[int, int], pingpong: int = 0) -> Tile:
    sizes = {"tile_m": m, "tile_n": n, "tile_k": k}
    clusters = {"cluster_m": cluster[0], "cluster_n": cluster[1]}
    return sizes | clusters | {"pingpong": pingpong, "split_k": 0}


def _in_each_order(*tiles: Tile) -> list[Tile]:
    """The order in which tiles are visited is an argument, so trying each costs no build."""
    return [
        tile | {"swizzle": swizzle, "along_m": along_m}
        for tile in tiles
        for swizzle in (1, 4, 8)
        for along_m in (0, 1)
    ]


def _in_both_directions(*tiles: Tile) -> list[Tile]:
    """For shapes with too few tiles to swizzle."""
    return [tile for tile in _in_each_order(*tiles) if tile["swizzle"] == 1]


def sm80(dtype: str) -> Candidates:
    k = elements_in(_SWIZZLE_BYTES, dtype) // 2
    return {"large": [_sm80(m, n, k, 64, 64, 3) for m, n in ((128, 128), (128, 256), (256, 128))]}


def _for_a_rule(*tiles: Tile) -> Candidates:
    """The rule settles the order of the tiles for each shape, with this swizzle at most."""
    return {ANY_SHAPE: [tile | {"swizzle": 8} for tile in tiles]}


def _splitting(m: int, n: int, k: int, cluster: tuple[int, int] = (1, 1)) -> Tile:
    """Only the cooperative schedule, with 128 rows or more, can split K. 0 splits streams it."""
    return _sm90(m, n, k, cluster) | {"split_k": 1, "splits": 0}


def _swapped(k: int, narrowest_k: int) -> list[Tile]:
    """The tile's N then runs along the problem's M, which it can fit in steps finer than 64.

    TMA is slow on rows past the end of A, so a cluster lies along the problem's N.
    """
    tiles = [
        _sm90(64, 16, narrowest_k, (1, 1), pingpong=1),
        _splitting(128, 64, k),
        *(_splitting(128, n, k, (2, 1)) for n in (96, 128, 160, 192)),
    ]
    return [tile | {"swap": 1} for tile in tiles]


def sm90(dtype: str) -> Candidates:
    k = elements_in(_SWIZZLE_BYTES, dtype)
    return _for_a_rule(*_swapped(k, 2 * k), _splitting(128, 256, k, (2, 1)))


def sm90_fused(dtype: str) -> Candidates:
    k = elements_in(_SWIZZLE_BYTES, dtype)
    narrow = _in_both_directions(*(_sm90(64, n, k, (1, 1), pingpong=1) for n in (64, 128)))
    pingpong = _sm90(128, 128, k, (2, 1), pingpong=1)
    wide = _in_each_order(_sm90(128, 256, k, (2, 1)), _sm90(256, 128, k, (1, 2)), pingpong)
    return {"decode": narrow, "small": narrow, "large": wide}


def sm90_int4(dtype: str) -> Candidates:
    """Its weights are always the first operand."""
    k = elements_in(_SWIZZLE_BYTES, dtype)
    tiles = [
        *(_splitting(128, n, 128) for n in (16, 64)),
        _sm90(128, 128, k, (1, 1)),
        _sm90(128, 256, k, (2, 1)),
    ]
    return _for_a_rule(*(tile | {"swap": 1} for tile in tiles))


# Promoting FP8 sums takes a second accumulator, which leaves registers for smaller tiles only.
SM90_PROMOTING = _for_a_rule(*_swapped(128, 128), _sm90(128, 192, 128, (2, 1)))
# pack_block_scales lays the scales out for these tiles, with no cluster along the problem's M.
SM90_BLOCK_SCALED = _for_a_rule(
    *(_splitting(128, n, 128) | {"swap": 1} for n in (16, 32, 64)),
    _splitting(128, 64, 128, (2, 1)) | {"swap": 1},
    *(_sm90(128, 128, 128, (1, width)) for width in (1, 2)),
    _splitting(128, 128, 128, (1, 2)),
)
_GROUPED = [_sm90(128, n, 64, (1, 2)) for n in (128, 256)]
SM90_GROUPED: Candidates = {
    "decode": _in_both_directions(*_GROUPED),
    "small": _in_both_directions(*_GROUPED),
    "large": _in_both_directions(*_GROUPED, _sm90(128, 256, 64, (2, 1))),
}
_SIMT_BLOCKS = [
    (128, 128, 8, 32, 64),
    (128, 128, 8, 64, 64),
    (128, 128, 16, 64, 64),
    (256, 128, 8, 64, 64),
    (128, 256, 8, 64, 64),
    (128, 256, 16, 64, 64),
]
SIMT: Candidates = {
    "large": [
        _sm80(m, n, k, warp_m, warp_n, stages)
        for m, n, k, warp_m, warp_n in _SIMT_BLOCKS
        for stages in (2, 3, 4)
        if (k, stages) != (16, 2)  # the two-stage kernel cannot pad a step of 16
    ]
}
SM80_INT4: Candidates = {
    ANY_SHAPE: [
        {"tile_m": m, "tile_n": 32, "tile_k": 128, "warps": warps, "groups_ahead": ahead}
        for m in (8, 16)
        for warps, ahead in ((4, 0), (4, 2), (8, 0), (8, 2), (16, 0), (16, 2))
    ]
}
