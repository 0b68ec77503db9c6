"""Making a rule from timed candidates: each tile's costs, and the few tiles that do best."""

import itertools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy

from gemmbench.backends import rule
from gemmbench.backends.rule import Costs, Entry, Tiling
from gemmbench.model.measurement import Measurement, Tile

MOST_TILES = 5  # since each is built anew for every release
_WORTH_A_TILE = 1.005
# Slow shapes weigh more than in a geometric mean, since the worst shape has a goal of its own.
_SLOW_SHAPES_WEIGHT = 8
# The fit starts from Hopper's orders of magnitude, and keeps to them where no timing says more.
_USUAL_COSTS = Costs(2e-6, 2e-7, 1e-7, 1e-7, 5e-8, 1e-6, 5e-13, 2e-6, 3e-6, 5e-7, 1e-12)
_PULL_TO_USUAL, _FIT_ROUNDS, _NUDGE, _LARGEST_STEP = 0.01, 60, 1e-4, 0.5


class Timed(NamedTuple):
    tiling: Tiling
    splits: int
    measurement: Measurement

    @property
    def speed(self) -> float:
        """Against the control. Zero unless it was right and timed."""
        m = self.measurement
        return 1 / m.ratio.value if m.status == "pass" and m.ratio else 0.0


class Fitted(NamedTuple):
    entries: list[Entry]
    speeds: list[float]  # that were measured for what it picks on each problem
    sizes: list[int]  # M·N·K of each

    @property
    def score(self) -> float:
        """Large products take most of a model's time, so they count for half, however few."""
        weighted = statistics.fmean(speed**-_SLOW_SHAPES_WEIGHT for speed in self.speeds)
        overall = statistics.harmonic_mean(self.speeds, self.sizes)
        return math.sqrt(weighted ** (-1 / _SLOW_SHAPES_WEIGHT) * overall)


def best_rule(timed: Sequence[Timed]) -> Fitted | None:
    """A tile that was wrong or untimed on any problem is left out. None if the rest fall short."""
    by_tile: dict[str, list[Timed]] = {}
    for one in timed:
        by_tile.setdefault(str(one.tiling.tile), []).append(one)
    sound = [own for own in by_tile.values() if all(one.speed for one in own)]
    controls = _control_seconds(timed)
    entries = [Entry(own[0].tiling.tile, fit_costs(own, controls)) for own in sound]
    speeds: dict[tuple[int, ...], dict[str, float]] = {}
    for one in timed:
        _, *where = one.tiling
        speeds.setdefault(tuple(where), {})[_key(one.tiling.settled(one.splits))] = one.speed
    best = None
    for size in range(1, MOST_TILES + 1):
        tried = (_tried(list(some), speeds) for some in itertools.combinations(entries, size))
        found = max(filter(None, tried), key=lambda fitted: fitted.score, default=None)
        if found and (best is None or found.score > _WORTH_A_TILE * best.score):
            best = found
    return best


def _control_seconds(timed: Sequence[Timed]) -> dict[str, float]:
    """The control's usual time on each problem."""
    samples: dict[str, list[float]] = {}
    for one in timed:
        samples.setdefault(one.measurement.problem, []).extend(one.measurement.control_samples)
    return {problem: statistics.median(own) for problem, own in samples.items() if own}


def fit_costs(timed: Sequence[Timed], controls: Mapping[str, float]) -> Costs:
    """By Gauss-Newton on logarithms, so that costs stay positive and errors are relative."""
    work = Costs(*numpy.array([one.tiling.work(one.splits) for one in timed], dtype=float).T)
    # A GPU's clock wanders during a search, which each timing's own control takes out.
    seconds = numpy.array([controls[one.measurement.problem] / one.speed for one in timed])
    usual = numpy.log(_USUAL_COSTS)

    def errors(logs: numpy.ndarray) -> numpy.ndarray:
        missed = numpy.log(Costs(*numpy.exp(logs)).seconds(work) / seconds)
        return numpy.concatenate([missed, _PULL_TO_USUAL * (logs - usual)])

    logs = usual
    for _ in range(_FIT_ROUNDS):
        now = errors(logs)
        slopes = [(errors(logs + nudge) - now) / _NUDGE for nudge in _NUDGE * numpy.eye(len(logs))]
        step = numpy.linalg.lstsq(numpy.array(slopes).T, -now, rcond=None)[0]
        logs = logs + step * _LARGEST_STEP / max(1, abs(step).max())
    return Costs(*(float(f"{cost:.3g}") for cost in numpy.exp(logs)))


def _tried(
    entries: list[Entry], speeds: Mapping[tuple[int, ...], Mapping[str, float]]
) -> Fitted | None:
    """None if it would pick something that was not timed."""
    picked = [own.get(_key(rule.choose(entries, *where)), 0.0) for where, own in speeds.items()]
    sizes = [m * n * k for m, n, k, _ in speeds]
    return Fitted(entries, picked, sizes) if all(picked) else None


def _key(tile: Tile) -> str:
    return str(sorted(tile.items()))
