"""How the kernels that `gemmbench speed` timed stand against their goals."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.problem import Problem
from gemmbench.verdicts.check import Verdict


class Goal(NamedTuple):
    kernels: tuple[str, ...]  # the fastest of these counts
    problems: tuple[Problem, ...]
    speed: float  # against the control


class Standing(NamedTuple):
    """A goal on one of its problems."""

    goal: Goal
    fastest: Measurement
    speed: float

    @property
    def met(self) -> bool:
        return self.speed >= self.goal.speed


class SpeedResult(NamedTuple):
    stack: Mapping[str, object]
    goals: Sequence[Goal]
    measurements: list[Measurement]
    # What the GPU allows at its highest clock. Arithmetic is by kernel, and None if not known.
    bytes_per_second: float
    flops_per_second: Mapping[str, float | None]

    @property
    def standings(self) -> list[Standing]:
        return [one for goal in self.goals for one in _standings(goal, self.measurements)]

    @property
    def verdict(self) -> Verdict:
        """A missed goal is no fault, since the goals were set on one model of GPU."""
        if any(m.wrong for m in self.measurements):
            return "fail"
        return "pass" if self.standings else "inconclusive"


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
