"""Steps in one case's status and error. These repeat, so two neighbours decide each."""

import itertools
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from gemmbench.model.measurement import Measurement, SideBySide
from gemmbench.model.point import Point
from gemmbench.verdicts.accuracy import error_grew
from gemmbench.verdicts.history import Series
from gemmbench.verdicts.probing import case_is_right, could_hide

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
    settled: SideBySide | None = None  # the two timed in turns, which outranks their stored times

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
    """A pass that lacked the probe which shows a fault neither starts that fault nor ends it."""
    ran = [(point, m) for point, m in series if m.status != "skipped"]
    faults: Series = []  # those that no pass has disproved yet
    passes: Series = []  # since the last fault ended
    for index, (point, now) in enumerate(ran):
        before, then = ran[index - 1] if index else (None, None)
        if now.as_intended:
            if any(could_hide(now, fault) for _, fault in faults):
                continue
            if now.status == "pass" and now.expected_wrong and (then is None or then.wrong):
                yield Found("turned right", before, point, Step(then, now))
            elif faults:
                yield Found("fixed", faults[-1][0], point, Step(faults[-1][1], now))
            faults.clear()
            passes.append((point, now))
            continue
        if not faults:
            sound = (pair for pair in reversed(passes) if not could_hide(pair[1], now))
            before, then = next(sound, (None, None))
            yield Found("broke", before, point, Step(then, now, _fix(ran[index:])))
        elif then and case_is_right(then) and not now.by_probe and _outgrew(then, now):
            # The kernel already failed a probe, and now the case itself goes wrong.
            fixed_in = next((p for p, later in ran[index:] if case_is_right(later)), None)
            yield Found("broke", before, point, Step(then, now, fixed_in))
        faults.append((point, now))
        passes.clear()


def _fix(series: Series) -> Point | None:
    """The first pass that disproves every fault before it."""
    faults = []
    for point, m in series:
        if not m.as_intended:
            faults.append(m)
        elif not any(could_hide(m, fault) for fault in faults):
            return point
    return None


def _outgrew(then: Measurement, now: Measurement) -> bool:
    return error_grew(then, now) or (now.status == "crashed" and then.status != "crashed")


def error_steps(series: Series) -> Iterator[Found]:
    right = [(point, m) for point, m in series if case_is_right(m)]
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
