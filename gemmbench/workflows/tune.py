"""`gemmbench tune`: searching for the tiles that the table then fixes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gemmbench.backends import registry, tiles
from gemmbench.backends.backend import ANY_SHAPE
from gemmbench.backends.rule import Tiling, sensible
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.problem import Problem, parse_problems
from gemmbench.model.spec import Spec
from gemmbench.stacks.machine import Gpu, find_gpu
from gemmbench.support.errors import UsageError
from gemmbench.support.progress import Progress
from gemmbench.verdicts.rule_fit import Timed, best_rule
from gemmbench.verdicts.tuning import RuleSearch, Search, TileSearch, TileTrial
from gemmbench.worker.runner import Runner
from gemmbench.workflows.cases import matching
from gemmbench.workflows.request import Request
from gemmbench.workloads.sampled_shapes import decoding_sample, sample

# One or two of each class of shape that the table tells apart.
_PROBLEMS = parse_problems("16x8192x8192", "1024x1024x1024", "4096x4096x4096", "8192x8192x8192")
# A rule serves every shape, so one that was fitted to a few of them is not written.
_FEWEST_FOR_A_RULE = 24


def tune(request: Request, seeds: Sequence[int]) -> list[Search]:
    """A rule is searched for on the samples of `seeds`, unless the request has shapes."""
    with request.runner() as runner:
        gpu = find_gpu()
        assert gpu is not None
        specs = [spec for spec in runner.specs if spec.name in tiles.table() and not spec.shapes]
        cases = [case for spec in specs for case in _cases(spec, request.problems, seeds)]
        cases = matching(cases, request.match)
        tiled = [one for case in cases for one in _tiled(case, gpu.arch)]
        ruled = [case for case in cases if registry.candidates(case.spec.name, ANY_SHAPE)]
        if not (tiled or ruled):
            raise UsageError("None of those kernels has tiles to try at those shapes.")
        by_class = _searches(tiled, runner.measure(tiled), gpu.arch) if tiled else []
        return [*by_class, *(_rule_searches(runner, ruled, gpu) if ruled else ())]


def write_winners(searches: Sequence[Search]) -> Path:
    """Returns the table's file."""
    table = {kernel: dict(rows) for kernel, rows in tiles.table().items()}
    rules = {kernel: dict(rows) for kernel, rows in tiles.rules().items()}
    for search in searches:
        if isinstance(search, TileSearch):
            if tile := search.winner:
                table[search.kernel][search.row] = tile
        elif len(search.current.measurements) < _FEWEST_FOR_A_RULE:
            raise UsageError(
                f"Nothing was written: a rule for {search.kernel} needs at least "
                f"{_FEWEST_FOR_A_RULE} shapes. Without --shapes, it gets a sample of them."
            )
        elif entries := search.winner:
            rules.setdefault(search.kernel, {})[search.arch] = entries
    tiles.save(table, rules)
    return tiles.TABLE_PATH


def _cases(spec: Spec, given: Sequence[Problem], seeds: Sequence[int]) -> list[Case]:
    """Only those that it can run, since a tile that is skipped on any shape cannot win."""
    usual = spec.default_problems("cuda") if spec.leading_axis else _PROBLEMS
    chosen = given or (
        _sampled(spec, seeds) if registry.candidates(spec.name, ANY_SHAPE) else usual
    )
    problems = dict.fromkeys(map(spec.problem_for, chosen))
    return [Case(spec, problem) for problem in problems if not spec.why_not(problem.shape, "cuda")]


def _sampled(spec: Spec, seeds: Sequence[int]) -> list[Problem]:
    if registry.builtin()[spec.name].for_decoding:
        return [problem for seed in seeds for problem in decoding_sample(seed, _FEWEST_FOR_A_RULE)]
    return [*(problem for seed in seeds for problem in sample(seed)), *_PROBLEMS]


def _rule_searches(runner: Runner, cases: list[Case], gpu: Gpu) -> Iterator[RuleSearch]:
    """All in one run, in which the cases of a problem share its inputs and reference."""
    tilings = {case: _tilings(case, gpu) for case in sorted(cases, key=lambda c: c.inputs_key)}
    runner.compile([*_one_for_each_tile(tilings), *cases], probed=False)
    current: dict[str, list[Measurement]] = {case.spec.name: [] for case in cases}
    timed: dict[str, list[Timed]] = {kernel: [] for kernel in current}
    with Progress("Timing", len(cases)) as progress:
        for case, own in tilings.items():
            current[case.spec.name].append(runner.survey(case))
            so_far = timed[case.spec.name]
            for tiling, splits in ((one, count) for one in own for count in one.splits):
                # One failure rules a tile out, and each crash would cost a worker.
                if not any(t.measurement.wrong and t.tiling.tile == tiling.tile for t in so_far):
                    measured = runner.survey(case._replace(tile=tiling.settled(splits)))
                    so_far.append(Timed(tiling, splits, measured))
            progress.step(case.name)
    for kernel, so_far in timed.items():
        now = TileTrial({}, current[kernel])
        yield RuleSearch(kernel, f"sm{gpu.arch}", now, so_far, best_rule(so_far))


def _tilings(case: Case, gpu: Gpu) -> list[Tiling]:
    (m, n, k), tried = case.problem.shape, registry.candidates(case.spec.name, ANY_SHAPE)
    return sensible([Tiling(tile, m, n, k, gpu.multiprocessors) for tile in tried])


def _one_for_each_tile(tilings: Mapping[Case, list[Tiling]]) -> list[Case]:
    """A split is an argument, so one small problem compiles a tile for all of them."""
    smallest_last = sorted(tilings, key=lambda case: -case.problem.shape.flops)
    found = {
        (case.spec.name, str(tiling.tile)): case._replace(tile=tiling.settled(tiling.splits[-1]))
        for case in smallest_last
        for tiling in tilings[case]
    }
    return list(found.values())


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
