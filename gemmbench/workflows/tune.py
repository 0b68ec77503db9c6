"""`gemmbench tune`: searching for the tiles that the table then fixes."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from gemmbench.backends import registry, tiles
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.problem import Problem, parse_problems
from gemmbench.model.spec import Spec
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.errors import UsageError
from gemmbench.verdicts.tuning import TileSearch, TileTrial
from gemmbench.workflows.cases import matching
from gemmbench.workflows.request import Request

# One or two of each class of shape that the table tells apart.
_PROBLEMS = parse_problems("16x8192x8192", "1024x1024x1024", "4096x4096x4096", "8192x8192x8192")


def tune(request: Request) -> list[TileSearch]:
    with request.runner() as runner:
        gpu = find_gpu()
        assert gpu is not None
        specs = [spec for spec in runner.specs if spec.name in tiles.table() and not spec.shapes]
        cases = [case for spec in specs for case in _cases(spec, request.problems)]
        tiled = [one for case in matching(cases, request.match) for one in _tiled(case, gpu.arch)]
        if not tiled:
            raise UsageError("None of those kernels has tiles to try at those shapes.")
        return _searches(tiled, runner.measure(tiled), gpu.arch)


def write_winners(searches: Sequence[TileSearch]) -> Path:
    """Returns the table's file."""
    table = {kernel: dict(rows) for kernel, rows in tiles.table().items()}
    for search in searches:
        if winner := search.winner:
            table[search.kernel][search.row] = winner
    tiles.save(table)
    return tiles.TABLE_PATH


def _cases(spec: Spec, given: Sequence[Problem]) -> list[Case]:
    """Only those that it can run, since a tile that is skipped on any shape cannot win."""
    usual = spec.default_problems("cuda") if spec.leading_axis else _PROBLEMS
    problems = dict.fromkeys(map(spec.problem_for, given or usual))
    return [Case(spec, problem) for problem in problems if not spec.why_not(problem.shape, "cuda")]


def _tiled(case: Case, arch: int) -> Iterator[Case]:
    """The case under the table's tile and then under each other candidate, if it has any."""
    m, n, _ = case.problem.shape
    if candidates := registry.candidates(case.spec.name, tiles.shape_class(m, n)):
        current = tiles.choose(case.spec.name, arch, m, n)
        yield case._replace(tile=current)
        yield from (case._replace(tile=tile) for tile in candidates if tile != current)


def _searches(cases: list[Case], measurements: list[Measurement], arch: int) -> list[TileSearch]:
    by_row: dict[tuple[str, str], list[TileTrial]] = {}
    for case, measurement in zip(cases, measurements, strict=True):
        assert case.tile is not None
        m, n, _ = case.problem.shape
        trials = by_row.setdefault((case.spec.name, f"sm{arch} {tiles.shape_class(m, n)}"), [])
        if trial := next((trial for trial in trials if trial.tile == case.tile), None):
            trial.measurements.append(measurement)
        else:
            trials.append(TileTrial(case.tile, [measurement]))
    return [TileSearch(kernel, row, trials) for (kernel, row), trials in by_row.items()]
