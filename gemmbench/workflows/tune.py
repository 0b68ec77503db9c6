"""`gemmbench tune`: searching for the tiles that the table then fixes."""

import json
import statistics

from gemmbench.backends import tiles
from gemmbench.backends.cutlass.candidates import candidates as cutlass_candidates
from gemmbench.backends.triton.candidates import candidates as triton_candidates
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.problem import parse_problems
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.errors import UsageError
from gemmbench.support.files import write_json
from gemmbench.support.progress import plain
from gemmbench.workflows.cases import matching
from gemmbench.workflows.request import Request

_CANDIDATES = {"cutlass": cutlass_candidates, "triton": triton_candidates}
_PROBLEMS = parse_problems("16x8192x8192", "1024x1024x1024", "4096x4096x4096", "8192x8192x8192")
_WORTH_A_NEW_CURVE = 1.01
_SHOWN = 5


def tune(request: Request, *, write: bool) -> int:
    with request.runner() as runner:
        gpu = find_gpu()
        assert gpu is not None
        specs = [spec for spec in runner.specs if spec.name in tiles.table() and not spec.shapes]
        cases = []
        for case in matching(
            [Case(s, p) for s in specs for p in request.problems or _PROBLEMS], request.match
        ):
            m, n, _ = case.problem.shape
            if tried := _CANDIDATES[case.spec.uses[0]](case.spec, tiles.shape_class(m, n)):
                fixed = tiles.choose(case.spec.name, gpu.arch, m, n)
                cases += [case._replace(tile=t) for t in [fixed, *(t for t in tried if t != fixed)]]
        if not cases:
            raise UsageError("None of those kernels has tiles to try at those shapes.")
        measurements = runner.measure(cases)
    trials: dict[tuple[str, str], dict[str, list[Measurement]]] = {}
    for case, measurement in zip(cases, measurements, strict=True):
        row = (case.spec.name, f"sm{gpu.arch} {tiles.shape_class(*case.problem.shape[:2])}")
        trials.setdefault(row, {}).setdefault(json.dumps(case.tile), []).append(measurement)
    report, table = [], tiles.table()
    for (kernel, key), by_tile in trials.items():
        speeds = {tile: _speed(found) for tile, found in by_tile.items()}
        fixed_tile, ranked = next(iter(speeds)), sorted(speeds, key=lambda tile: -speeds[tile])
        print(f"{kernel}, {key}: speed against cuBLAS")
        for tile in dict.fromkeys([*ranked[:_SHOWN], fixed_tile]):
            failure = next((m.reason for m in by_tile[tile] if m.status != "pass"), "")
            marks = "  (in the table)" * (tile == fixed_tile)
            print(plain(f"  {speeds[tile]:.3f}  {tile}{marks}  {failure}".rstrip()))
        if speeds[ranked[0]] > _WORTH_A_NEW_CURVE * speeds[fixed_tile]:
            table[kernel][key] = json.loads(ranked[0])
        report += [
            {"kernel": kernel, "class": key, "tile": json.loads(tile), "speed": speeds[tile]}
            | {"reason": next((m.reason for m in by_tile[tile] if m.reason), "")}
            for tile in ranked
        ]
    if request.json:
        write_json(request.json, {"schema": 1, "results": report})
    if write:
        tiles.save(table)
        print(f"Wrote {tiles.TABLE_PATH}. Each kernel whose tiles changed starts a new curve.")
    return 0 if any(row["speed"] for row in report) else 3


def _speed(measurements: list[Measurement]) -> float:
    """Zero for a tile that is wrong, or does not build, on any problem."""
    speeds = [1 / m.ratio.value for m in measurements if m.status == "pass" and m.ratio]
    return statistics.geometric_mean(speeds) if len(speeds) == len(measurements) else 0.0
