"""The tiles that `gemmbench tune` tries for Triton kernels."""

from gemmbench.backends.backend import ANY_SHAPE, Candidates, elements_in
from gemmbench.model.measurement import Tile

_SWIZZLE_BYTES = 128  # a step along K of this size fills one swizzle of shared memory


def _tile(m: int, n: int, k: int, warps: int, stages: int) -> Tile:
    return {"block_m": m, "block_n": n, "block_k": k, "num_warps": warps, "num_stages": stages}


def _int4(m: int, n: int, warps: int, stages: int) -> Tile:
    """The group of weights that share a scale sets the step along K."""
    return {"block_m": m, "block_n": n, "num_warps": warps, "num_stages": stages}


def _tma(*sizes: int, halves: int = 0, flatten: int = 1, resident: int = 1) -> Tile:
    """`resident` is the number of programs on each multiprocessor. tma.py uses the other two."""
    return _tile(*sizes) | {
        "halves": halves,
        "flatten": flatten,
        "resident": resident,
        "group_m": 8,
    }


def tensor_cores(dtype: str) -> Candidates:
    k = elements_in(_SWIZZLE_BYTES, dtype)
    return {
        "decode": [_tile(16, 64, 2 * k, 4, 4), _tile(16, 32, 2 * k, 4, 4)],
        "small": [_tile(64, 64, k, 4, 4), _tile(64, 128, k, 4, 4)],
        "large": [_tile(128, 128, k, 8, 3), _tile(128, 128, k, 4, 3), _tile(128, 256, k, 8, 3)],
    }


def _split(*sizes: int, swap: int = 1, resident: int = 1) -> Tile:
    """For split.py. With `swap`, the tile's M runs along the problem's N."""
    return _tile(*sizes) | {"swap": swap, "split_k": 1, "resident": resident}


def persistent(dtype: str) -> Candidates:
    k = elements_in(_SWIZZLE_BYTES, dtype)
    # A float32 output takes twice the staging memory, which leaves a wide tile three stages.
    stages = 3 if dtype == "float32" else 4
    tiles = [
        _split(64, 16, 2 * k, 4, 5, resident=2),
        _split(128, 64, k, 4, 8),
        _split(128, 96, k, 8, 7),
        _split(128, 128, k, 4, 6, swap=0),
        _split(128, 160, k, 8, 6),
        _split(128, 192, k, 8, 5),
        _split(128, 256, k, 8, 4, swap=0),
        _tma(128, 128, k, 8, 5),
        _tma(128, 256, k, 8, stages, halves=1),
    ]
    return {ANY_SHAPE: tiles}


# Promoting FP8 sums takes a second accumulator, which leaves registers for smaller tiles only.
PERSISTENT_PROMOTING: Candidates = {
    ANY_SHAPE: [
        _split(64, 16, 128, 4, 10, resident=2),
        _split(64, 64, 128, 4, 6, resident=2),
        _tma(128, 128, 128, 8, 4, flatten=0),
        _tma(64, 128, 128, 4, 4, resident=2),
    ]
}
_IEEE_BLOCKS = [
    (64, 128, 32, 4),
    (128, 64, 32, 4),
    (64, 128, 64, 4),
    (64, 256, 32, 8),
    (32, 256, 32, 4),
    (32, 128, 32, 2),
    (64, 128, 16, 4),
    (128, 128, 32, 8),
]
IEEE: Candidates = {
    **tensor_cores("float32"),
    "large": [_tile(*block, stages) for block in _IEEE_BLOCKS for stages in (2, 3, 4)],
}
INT4: Candidates = {
    "decode": [_int4(16, 64, 4, 6), _int4(16, 32, 4, 4), _int4(16, 16, 2, 4), _int4(16, 32, 2, 6)],
    "small": [_int4(32, 64, 4, 4), _int4(64, 64, 4, 4)],
    "large": [_int4(128, 128, 8, 3), _int4(256, 128, 8, 3), _int4(128, 64, 4, 3)],
}


def fused(dtype: str) -> Candidates:
    def tile(m: int, n: int, warps: int, stages: int, flatten: int = 1, resident: int = 1) -> Tile:
        k = elements_in(_SWIZZLE_BYTES, dtype)
        return _tile(m, n, k, warps, stages) | {"flatten": flatten, "resident": resident}

    square = tile(128, 128, 4, 3, resident=2)
    return {
        "decode": [tile(16, 64, 4, 8), tile(16, 32, 2, 8, resident=2)],
        "small": [tile(64, 128, 4, 6), square],
        "large": [square, tile(128, 256, 8, 4)],
    }


def _grouped(m: int, n: int, warps: int, stages: int, group_m: int = 8) -> Tile:
    return _tile(m, n, elements_in(_SWIZZLE_BYTES, "bfloat16"), warps, stages) | {
        "group_m": group_m
    }


GROUPED: Candidates = {
    "decode": [_grouped(16, 64, 4, 8), _grouped(64, 128, 4, 4)],
    "small": [_grouped(64, 128, 4, 4), _grouped(128, 128, 4, 3)],
    "large": [_grouped(128, 128, 4, 3), _grouped(128, 128, 4, 3, 4), _grouped(128, 256, 8, 4)],
}


def _block_scaled(m: int, warps: int, stages: int, group_m: int = 8) -> Tile:
    """The blocks that share a scale set the tile's width, and the step along K."""
    return {"block_m": m, "num_warps": warps, "num_stages": stages, "group_m": group_m}


BLOCK_SCALED: Candidates = {
    "decode": [_block_scaled(128, 4, 6), _block_scaled(32, 4, 6)],
    "small": [_block_scaled(128, 4, 6), _block_scaled(128, 4, 3)],
    "large": [_block_scaled(128, 4, 3), _block_scaled(128, 4, 3, 16), _block_scaled(256, 8, 4)],
}


def _microscaled(m: int, n: int, size: int, warps: int, stages: int = 3) -> Tile:
    """`size` is the step along K, in bytes."""
    return {
        "block_m": m,
        "block_n": n,
        "block_bytes": size,
        "num_warps": warps,
        "num_stages": stages,
    }


MICROSCALED: Candidates = {
    "decode": [_microscaled(16, 64, 128, 4), _microscaled(16, 32, 256, 4)],
    "small": [
        _microscaled(64, 64, 64, 4),
        _microscaled(64, 128, 64, 4),
        _microscaled(64, 64, 128, 4),
    ],
    "large": [
        _microscaled(128, 128, 64, 4),
        _microscaled(128, 128, 128, 4),
        _microscaled(256, 128, 64, 8),
    ],
}
