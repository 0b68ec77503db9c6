"""The tiles that `gemmbench tune` tries for Triton kernels."""

from gemmbench.formats.numbers import FORMATS
from gemmbench.model.measurement import Tile
from gemmbench.model.spec import Spec

_KEYS = ("block_m", "block_n", "block_k", "num_warps", "num_stages")


def _tiles(*rows: tuple[int, ...], extra: tuple[str, ...] = ()) -> list[Tile]:
    return [dict(zip(_KEYS + extra, row, strict=True)) for row in rows]


def _persistent(spec: Spec, k: int) -> list[Tile]:
    # After the tile, warps and stages: halves, flatten and programs resident on each SM.
    square = [(128, 128, k, 4, 4, 0, 1, 1), (128, 128, k, 8, 5, 0, 1, 1)]
    wide = [(128, 256, k, 8, 4, 1, 1, 1), (128, 256, k, 8, 3, 0, 1, 1)]
    wide += [(256, 128, k, 8, 4, 1, 1, 1)]
    if spec.dtype == "float32":
        wide = [(128, 256, k, 8, 3, 1, 1, 1), (256, 128, k, 8, 3, 1, 1, 1)]
    if spec.scaling and not spec.fast_accumulation:  # two accumulators leave room for less
        wide = [
            (128, 128, k, 8, 4, 0, 0, 1),
            (128, 128, k, 8, 6, 1, 1, 1),
            (64, 256, k, 8, 4, 0, 1, 1),
            (256, 64, k, 8, 4, 0, 1, 1),
            (64, 128, k, 4, 4, 0, 1, 2),
            (64, 128, k, 4, 3, 0, 0, 3),
            (128, 128, k, 8, 3, 0, 0, 2),
        ]
        square = square[1:]
    else:
        square.append((128, 128, k, 4, 3, 1, 1, 2))
    tiles = _tiles(*square, *wide, extra=("halves", "flatten", "resident"))
    return [{**tile, "group_m": 8} for tile in tiles]


def candidates(spec: Spec, shape_class: str) -> list[Tile]:
    k = 128 // FORMATS[spec.dtype].size  # a 128-byte row fills one swizzle
    if "tma" in spec.name:
        return _persistent(spec, k) if shape_class == "large" else []
    if spec.weights:  # the group sets the step along K
        rows = {
            "decode": [(16, 64, 4, 6), (16, 32, 4, 4), (16, 16, 2, 4), (16, 32, 2, 6)],
            "small": [(32, 64, 4, 4), (64, 64, 4, 4)],
            "large": [(128, 128, 8, 3), (256, 128, 8, 3), (128, 64, 4, 3)],
        }[shape_class]
        return [dict(zip(_KEYS[:2] + _KEYS[3:], row, strict=True)) for row in rows]
    if shape_class == "decode":
        return _tiles((16, 64, 2 * k, 4, 4), (16, 32, 2 * k, 4, 4))
    if shape_class == "small":
        return _tiles((64, 64, k, 4, 4), (64, 128, k, 4, 4))
    if spec.precision == "float32":
        blocks = [(64, 128, 32, 4), (128, 64, 32, 4), (64, 128, 64, 4), (64, 256, 32, 8)]
        blocks += [(32, 256, 32, 4), (32, 128, 32, 2), (64, 128, 16, 4), (128, 128, 32, 8)]
        return _tiles(*((*block, stages) for block in blocks for stages in (2, 3, 4)))
    return _tiles((128, 128, k, 8, 3), (128, 128, k, 4, 3), (128, 256, k, 8, 3))
