"""Steps in one case's status and error. These repeat, so two neighbours decide each."""

import itertools
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.verdicts.accuracy import error_grew
from gemmbench.verdicts.history import Series

# Worst first.
ChangeKind = Literal[
    "broke",
    "less accurate",
    "slower",
    "perhaps slower",
    "turned right",
    "fixed",
    "more accurate",
    "faster",
]


class Step(NamedTuple):
    """One problem's part in a change."""

    before: Measurement | None
    after: Measurement
    fixed_in: Point | None = None
    # On a long line, the measurements nearby whose times stand for the two levels.
    typical: tuple[Measurement, Measurement] | None = None

    @property
    def timed(self) -> tuple[Measurement, Measurement]:
        assert self.before is not None
        return self.typical or (self.before, self.after)


class Found(NamedTuple):
    """A step, with what it is and between which points."""

    kind: ChangeKind
    before: Point | None
    after: Point
    step: Step


def status_steps(series: Series) -> Iterator[Found]:
    ran = [(point, m) for point, m in series if m.status != "skipped"]
    for index, (point, now) in enumerate(ran):
        before, then = ran[index - 1] if index else (None, None)
        if not now.as_intended and (then is None or then.as_intended):
            fixed_in = next((p for p, later in ran[index:] if later.as_intended), None)
            yield Found("broke", before, point, Step(then, now, fixed_in))
        elif now.status == "pass" and now.expected_wrong and (then is None or then.wrong):
            yield Found("turned right", before, point, Step(then, now))
        elif now.as_intended and then and not then.as_intended:
            yield Found("fixed", before, point, Step(then, now))


def error_steps(series: Series) -> Iterator[Found]:
    right = [(point, m) for point, m in series if m.status == "pass"]
    return neighbour_steps(right, error_grew, "less accurate", "more accurate")


def neighbour_steps(
    series: Series,
    worse: Callable[[Measurement, Measurement], bool],
    down: ChangeKind,
    up: ChangeKind,
) -> Iterator[Found]:
    """`worse(good, bad)` is the rule. A step is of kind `down` or `up` by which way it holds."""
    for index, ((before, then), (point, now)) in enumerate(itertools.pairwise(series), start=1):
        if worse(then, now):
            # Merely not being provably worse is no fix: it must also be better than the bad point.
            fixes = (p for p, m in series[index:] if not worse(then, m) and worse(m, now))
            yield Found(down, before, point, Step(then, now, next(fixes, None)))
        elif worse(now, then):
            yield Found(up, before, point, Step(then, now))
