"""Judges built-in kernels with the tiles that people try first, as `check --all-configs` would.

python -m scripts.usual_tiles cutlass-4.7.0
python -m scripts.usual_tiles triton-3.9.0 --quick
"""

import argparse
import sys
from collections import Counter

from gemmbench.backends.backend import ANY_SHAPE
from gemmbench.model.measurement import Tile
from gemmbench.model.problem import Problem
from gemmbench.stacks.lines import parse_point
from gemmbench.workflows.all_configs import judge_configs
from gemmbench.workflows.request import Request

SHAPES = ("13x4096x4096", "130x2048x7168", "2048x2048x2048")
# M, N, the cluster's M and N, and whether the schedule is ping-pong.
CUTLASS_TILES = [
    (128, 128, 2, 1, 0),
    (128, 128, 2, 1, 1),
    (64, 128, 2, 1, 1),
    (256, 128, 1, 2, 0),
    (64, 256, 1, 1, 1),
    (128, 256, 1, 1, 0),
    (128, 128, 2, 2, 0),
    (64, 64, 1, 8, 1),
]
# M, N, warps and stages.
TRITON_TILES = [
    (64, 256, 4, 4),
    (128, 64, 4, 4),
    (128, 32, 4, 4),
    (256, 64, 4, 4),
    (64, 32, 2, 5),
    (32, 64, 2, 5),
]


def cutlass(rows: list[tuple[int, int, int, int, int]], **others: int) -> list[Tile]:
    names = ("tile_m", "tile_n", "cluster_m", "cluster_n", "pingpong")
    others |= {"split_k": 0, "swizzle": 8}
    return [dict(zip(names, row, strict=True)) | others for row in rows]


def triton(**others: int) -> list[Tile]:
    names = ("block_m", "block_n", "num_warps", "num_stages")
    return [dict(zip(names, row, strict=True)) | others for row in TRITON_TILES]


TILES = {
    "cutlass-bf16": cutlass(CUTLASS_TILES, tile_k=64),
    "cutlass-fp8-row-fast": cutlass(CUTLASS_TILES[:4], tile_k=128),
    "cutlass-int4": cutlass(CUTLASS_TILES[:4], tile_k=64, swap=1),
    "triton-bf16": triton(block_k=32),
    "triton-tf32": triton(block_k=32),
    "triton-fp8-row": triton(block_k=128),
    "triton-int4": triton(),
    "triton-mxfp8": triton(block_bytes=128),
}


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("point", type=parse_point, help="a release of CUTLASS or Triton")
    parser.add_argument("--quick", action="store_true", help="run fewer probes")
    asked = parser.parse_args()
    problems = tuple(map(Problem.parse, SHAPES))
    request = Request(problems=problems, device="cuda", points=(asked.point,), quick=asked.quick)
    names = [name for name in TILES if name.startswith(asked.point.line)]
    with request.runner() as runner:
        cases = [case for case in request.cases(runner.specs) if case.spec.name in names]
        found = judge_configs(runner, cases, lambda name, kind: TILES[name] * (kind == ANY_SHAPE))
    for name, outcomes in found.items():
        print(name, dict(Counter(outcome.status for outcome in outcomes)))
        for outcome in outcomes:
            if outcome.status != "pass":
                print(f"  {outcome.config}: {outcome.status}: {outcome.reason}")
    every = [outcome for outcomes in found.values() for outcome in outcomes]
    return any(one.wrong for one in every) or not any(one.status == "pass" for one in every)


if __name__ == "__main__":
    sys.exit(main())
