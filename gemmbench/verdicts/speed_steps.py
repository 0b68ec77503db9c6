"""Steps in a kernel's speed: between neighbours on a short line, between levels on a long one."""

import enum
import math
import operator
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from gemmbench.model.measurement import Measurement, SideBySide
from gemmbench.model.point import Point
from gemmbench.verdicts.history import Series
from gemmbench.verdicts.side_by_side import answers_in, fix_of, settled_steps
from gemmbench.verdicts.slowdown import CONTROLLED_GPU, quotient
from gemmbench.verdicts.steps import ChangeKind, Found, Step, neighbour_steps
from gemmbench.verdicts.stored_times import (
    comparable_times,
    is_mostly_the_controls,
    slowdown,
    slower,
    timed_part,
)

if TYPE_CHECKING:
    from gemmbench.verdicts.levels import Cut, Levels

# On an H100, single problems moved by up to 9% between releases that launched the same kernel.
_LONE_STEP = 1.10
_UNMOVED = 1.01  # a kernel's own time that stays within this did not move at all
# From this many points on, most neighbours run the same code, so their differences are noise.
# Releases differ more often than commits do, and a fault that lasts just one of them matters.
_MANY_COMMITS, _MANY_RELEASES = 16, 64
_LEAST_NOISE = math.log1p(CONTROLLED_GPU) / 10  # so that a quiet line is not cut at trifles
# A lone point at the end of a line is doubted once its kernel has had this many outliers of this
# share of its size.
_PRECEDENTS, _PRECEDENT_SHARE = 2, 0.7


class _Weight(enum.Enum):
    """How far one problem's step is believed."""

    PROOF = enum.auto()  # by itself
    SIGN = enum.auto()  # if another shape gives a sign too
    HINT = enum.auto()  # only if other problems settle it
    NOISE = enum.auto()  # never, and it is not reported


class _Blurred(NamedTuple):
    """A step between levels, at each point where noise allows it to be. The likeliest is first."""

    choices: list[Found]
    cut: "Cut"
    fixes: list[Point]  # where noise allows its fix to be


def speed_steps(problems: Iterable[Series]) -> Iterator[Found]:
    """Of one kernel, on all its problems, since they bear one another out."""
    between_neighbours: list[Found] = []
    blurred: list[_Blurred] = []
    outliers: list[float] = []
    for series in map(timed_part, problems):
        answers = answers_in(series)
        between_neighbours += settled_steps(series, answers)
        if (levels := levels_in(series)) is None:
            between_neighbours += _unsettled_steps(series, answers)
        else:
            blurred += _level_steps(series, levels.cuts, answers)
            outliers += levels.outliers
    yield from _borne_out(between_neighbours)
    yield from _placed(blurred, outliers)


def levels_in(series: Series) -> "Levels | None":
    """None for a line that is too short to have any."""
    if len(series) < (_MANY_COMMITS if series and series[0][0].commit else _MANY_RELEASES):
        return None
    from gemmbench.verdicts.levels import levels_of  # numpy would slow every command

    return levels_of([math.log(_figure(m)) for _, m in series], _LEAST_NOISE)


def _unsettled_steps(series: Series, answers: dict[int, SideBySide]) -> Iterator[Found]:
    index_of = {point: index for index, (point, _) in enumerate(series)}
    for found in neighbour_steps(series, slower, "slower", "faster"):
        if (index := index_of[found.after]) in answers:
            continue
        if found.kind == "slower" and max(answers, default=0) > index:
            fixed_in = fix_of(series, answers, index)
            found = found._replace(step=found.step._replace(fixed_in=fixed_in))
        yield found


def _borne_out(steps: list[Found]) -> Iterator[Found]:
    """A step is believed on one problem's proof, or on signs from two shapes."""
    weighed = [(found, _weight(found)) for found in steps]
    believed = {(f.kind, f.after) for f, weight in weighed if weight is _Weight.PROOF}
    signs = {(f.kind, f.after, f.step.after.shape) for f, w in weighed if w is _Weight.SIGN}
    shapes = Counter((kind, point) for kind, point, _ in signs)
    believed |= {step for step, count in shapes.items() if count > 1}
    for found, weight in weighed:
        if weight is _Weight.NOISE:
            continue
        if (found.kind, found.after) in believed:
            yield found
        elif found.kind == "slower":
            yield found._replace(kind="perhaps slower")


def _weight(found: Found) -> _Weight:
    """The ratio alone proves little where the launch is the same, or the control made the step."""
    if found.step.settled:
        return _Weight.PROOF
    before, after = found.step.timed
    good, bad = (before, after) if found.kind == "slower" else (after, before)
    assert good.time and bad.time
    if not good.launches:  # on a CPU or with no graph, the threshold is high enough by itself
        return _Weight.PROOF
    fast, slow = comparable_times(good, bad)
    ratio = quotient(slow, fast)
    large, relaunched = ratio.value >= _LONE_STEP, good.launches != bad.launches
    # A GPU that reaches its power limit while it samples gives a wide interval, and a biased ratio.
    steady = ratio.low > 1 + CONTROLLED_GPU
    if is_mostly_the_controls(good, bad):
        # Worth timing again only if something besides a small step in the ratio points at it.
        own_time_rose = bad.time.value > _UNMOVED * good.time.value
        return _Weight.HINT if own_time_rose or large or (relaunched and steady) else _Weight.NOISE
    if large or relaunched:
        return _Weight.PROOF
    return _Weight.SIGN if steady else _Weight.HINT


def _placed(blurred: list[_Blurred], outliers: list[float]) -> Iterator[Found]:
    """Puts each step at the point that most of the kernel's problems agree on."""
    ballots = [(step.choices[0].kind, [one.after for one in step.choices]) for step in blurred]
    ballots += [("fixed", step.fixes) for step in blurred if step.fixes]
    allowed = Counter((kind, point) for kind, points in ballots for point in points)
    likeliest = Counter((kind, points[0]) for kind, points in ballots)

    def agreed(kind: ChangeKind, points: Iterable[Point]) -> Point:
        """A tie goes to the shorter slowdown, since an outlier can only lengthen one."""
        ordered = sorted(points, reverse=kind == "slower")
        return max(ordered, key=lambda point: (allowed[kind, point], likeliest[kind, point]))

    for step in blurred:
        choices = {one.after: one for one in step.choices}
        found = choices[agreed(step.choices[0].kind, choices)]
        if step.fixes:
            found = found._replace(step=found.step._replace(fixed_in=agreed("fixed", step.fixes)))
        alone = step.cut.lone and allowed[found.kind, found.after] == 1
        precedents = (size > _PRECEDENT_SHARE * abs(step.cut.size) for size in outliers)
        if not alone or sum(precedents) < _PRECEDENTS:
            yield found
        elif found.kind == "slower" and step.cut.at > 1:
            yield found._replace(kind="perhaps slower")


def _level_steps(
    series: Series, cuts: list["Cut"], answers: dict[int, SideBySide]
) -> Iterator[_Blurred]:
    for index, cut in enumerate(cuts):
        then, now = series[cut.before][1], series[cut.after][1]
        if _is_answered(series, cut, answers):
            continue
        kind: ChangeKind = "faster"
        fixes = []
        if slower(then, now, intervals=False):
            later = (c for c in cuts[index + 1 :] if _recovered(then, now, series[c.after][1]))
            kind, fixes = "slower", [series[at][0] for at in next((c.places for c in later), [])]
        elif not slower(now, then, intervals=False):
            continue
        choices = []
        for at in [at for at in cut.places if at not in answers] or cut.places:
            (before, old), (after, new) = series[at - 1], series[at]
            choices.append(Found(kind, before, after, Step(old, new, typical=(then, now))))
        yield _Blurred(choices, cut, fixes)


def _is_answered(series: Series, cut: "Cut", answers: dict[int, SideBySide]) -> bool:
    """Whether a settled step stands for it, or its stored step proved to be none.

    A slowdown that is spread over many points is at no one pair of them, and so it stays.
    """
    there = {at: answers[at] for at in cut.places if at in answers}
    if any(one.speed == ("worse" if cut.size > 0 else "better") for one in there.values()):
        return True
    refuted = sum(
        math.log(slowdown(series[at - 1][1], series[at][1]) / one.ratio)
        for at, one in there.items()
    )
    return cut.at in there and refuted * cut.size > cut.size**2 / 2


def _figure(m: Measurement) -> float:
    """The value of its ratio or else its time, without the cost of an interval."""
    ratios = list(map(operator.truediv, m.samples, m.control_samples))
    return statistics.median(ratios or m.samples)


def _recovered(good: Measurement, bad: Measurement, later: Measurement) -> bool:
    """No longer a step from the good level, and more than half of the way back."""
    if later.timer != good.timer or slower(good, later, intervals=False):
        return False
    return slowdown(good, later) ** 2 < slowdown(good, bad)
