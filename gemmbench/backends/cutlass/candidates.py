"""The tiles that `gemmbench tune` tries for CUTLASS kernels. Each shape of tile costs a build."""

from gemmbench.formats.numbers import FORMATS
from gemmbench.model.measurement import Tile
from gemmbench.model.spec import Spec


def _sm80(m: int, n: int, k: int, warp_m: int, warp_n: int, stages: int) -> Tile:
    return {
        **{"tile_m": m, "tile_n": n, "tile_k": k},
        **{"warp_m": warp_m, "warp_n": warp_n, "stages": stages},
    }


def _sm90(m: int, n: int, k: int, cluster: tuple[int, int], pingpong: int = 0) -> Tile:
    return {
        **{"tile_m": m, "tile_n": n, "tile_k": k},
        **{"cluster_m": cluster[0], "cluster_n": cluster[1], "pingpong": pingpong, "split_k": 0},
    }


def _in_each_order(*tiles: Tile) -> list[Tile]:
    return [
        {**tile, "swizzle": swizzle, "along_m": along_m}
        for tile in tiles
        for swizzle in (1, 4, 8)
        for along_m in (0, 1)
    ]


def candidates(spec: Spec, shape_class: str) -> list[Tile]:
    k = 128 // FORMATS[spec.dtype].size  # a 128-byte row fills one swizzle
    if spec.name == "cutlass-sm80-int4":
        sizes = [(64, 16), (32, 8), (32, 16), (16, 8)] if shape_class == "decode" else []
        return [{"tile_m": 16, "tile_n": n, "warps": warps} for n, warps in sizes]
    if shape_class == "decode" and spec.weights:
        split = [{**_sm90(128, 16, 128, (1, 1)), "split_k": 1, "splits": s} for s in (2, 4)]
        return [_sm90(64, 16, 128, (1, 1), pingpong=1), *split]
    if shape_class != "large":
        return []
    if spec.name == "cutlass-simt":
        blocks = [(128, 128, 8, 32, 64), (128, 128, 8, 64, 64), (128, 128, 16, 64, 64)]
        blocks += [(256, 128, 8, 64, 64), (128, 256, 8, 64, 64), (128, 256, 16, 64, 64)]
        # The two-stage kernel cannot pad a step of 16.
        return [
            _sm80(*b, stages) for b in blocks for stages in (2, 3, 4) if (b[2], stages) != (16, 2)
        ]
    if "sm80" in spec.name:
        return [_sm80(m, n, k // 2, 64, 64, 3) for m, n in ((128, 128), (128, 256), (256, 128))]
    if spec.weights:
        return _in_each_order(_sm90(128, 256, k, (2, 1)), _sm90(256, 128, k, (1, 1)))
    if spec.scaling and not spec.fast_accumulation:  # two accumulators leave room for less
        return _in_each_order(*(_sm90(128, n, k, c) for n in (128, 192) for c in ((2, 1), (1, 2))))
    return _in_each_order(
        _sm90(128, 256, k, (2, 1)), _sm90(256, 128, k, (1, 2)), _sm90(128, 128, k, (2, 1), 1)
    )
