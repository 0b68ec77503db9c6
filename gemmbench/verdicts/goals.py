"""How the kernels that `gemmbench speed` timed stand against their goals."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.problem import Problem
from gemmbench.verdicts.check import Verdict


class Goal(NamedTuple):
    kernels: tuple[str, ...]  # the fastest of these counts
    problems: tuple[Problem, ...]
    speed: float  # against the control: on each problem, or with `mean`, on the worst
    mean: float | None = None  # for the geometric mean over a sample of problems
    title: str = ""  # for several kernels


class Standing(NamedTuple):
    """A goal on one of its problems."""

    goal: Goal
    fastest: Measurement
    speed: float

    @property
    def met(self) -> bool:
        return self.speed >= self.goal.speed


class SampleStanding(NamedTuple):
    """A goal on a sample of problems."""

    goal: Goal
    standings: list[Standing]
    untimed: int  # the problems on which none of its kernels was both right and timed

    @property
    def mean(self) -> float:
        return statistics.geometric_mean(standing.speed for standing in self.standings)

    @property
    def worst(self) -> Standing:
        return min(self.standings, key=lambda standing: standing.speed)

    @property
    def met(self) -> bool:
        return self.worst.met and self.mean >= (self.goal.mean or 0) and not self.untimed


class SpeedResult(NamedTuple):
    stack: Mapping[str, object]
    goals: Sequence[Goal]
    measurements: list[Measurement]
    # What the GPU allows at its highest clock. Arithmetic is by kernel, and None if not known.
    bytes_per_second: float
    flops_per_second: Mapping[str, float | None]
    seed: int | None  # of the sample, unless the user chose its shapes

    @property
    def standings(self) -> list[Standing]:
        fixed = (goal for goal in self.goals if goal.mean is None)
        return [one for goal in fixed for one in _standings(goal, self.measurements)]

    @property
    def samples(self) -> list[SampleStanding]:
        found = []
        for goal in (goal for goal in self.goals if goal.mean):
            tried = {m.problem for m in self.measurements if m.kernel in goal.kernels}
            if standings := list(_standings(goal, self.measurements)):
                untimed = len(tried & set(map(str, goal.problems))) - len(standings)
                found.append(SampleStanding(goal, standings, untimed))
        return found

    @property
    def verdict(self) -> Verdict:
        """A missed goal is no fault, since the goals were set on one model of GPU."""
        if any(m.wrong for m in self.measurements):
            return "fail"
        return "pass" if self.standings or self.samples else "inconclusive"


def _standings(goal: Goal, measurements: Sequence[Measurement]) -> Iterator[Standing]:
    # A wrong result is never timed as a win.
    right = [m for m in measurements if m.kernel in goal.kernels and m.status == "pass"]
    for problem in goal.problems:
        timed = [
            Standing(goal, m, 1 / m.ratio.value)
            for m in right
            if m.problem == str(problem) and m.ratio
        ]
        if timed:
            yield max(timed, key=lambda standing: standing.speed)
