"""Steps in a kernel's speed: between neighbours on a short line, between levels on a long one."""

import enum
import math
import operator
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from gemmbench.model.measurement import UNTIMED_FAULTS, Measurement
from gemmbench.model.point import Point
from gemmbench.model.statistics import Estimate
from gemmbench.verdicts.history import Series
from gemmbench.verdicts.probing import case_is_right
from gemmbench.verdicts.slowdown import CONTROLLED_GPU, Evidence, exactly, is_slower, quotient
from gemmbench.verdicts.steps import ChangeKind, Found, Step, neighbour_steps

if TYPE_CHECKING:
    from gemmbench.verdicts.levels import Cut

# On an H100, single problems moved by up to 9% between releases that launched the same kernel.
_LONE_STEP = 1.10
_UNMOVED = 1.01  # a kernel's own time that stays within this did not move at all
_OWN_SHARE = 1 / 3  # of a step in the ratio, below which the control made it
_FEWEST_SAMPLES = 2  # one sample has no interval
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
    for series in problems:
        timed = [(p, m) for p, m in series if case_is_right(m) and m.fault not in UNTIMED_FAULTS]
        timed = [(p, m) for p, m in timed if len(m.samples) >= _FEWEST_SAMPLES]
        if len(timed) < (_MANY_COMMITS if series[0][0].commit else _MANY_RELEASES):
            between_neighbours += neighbour_steps(timed, _slower, "slower", "faster")
        else:
            from gemmbench.verdicts.levels import levels_of  # numpy would slow every command

            levels = levels_of([math.log(_figure(m)) for _, m in timed], _LEAST_NOISE)
            blurred += _level_steps(timed, levels.cuts)
            outliers += levels.outliers
    yield from _borne_out(between_neighbours)
    yield from _settled(blurred, outliers)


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


def is_mostly_the_controls(first: Measurement, second: Measurement) -> bool:
    """Whether the kernel's own time makes little of the step in its ratio, either way."""
    assert first.time and second.time
    before, after = comparable_times(first, second)
    step, own = math.log(after.value / before.value), math.log(second.time.value / first.time.value)
    return own * step < _OWN_SHARE * step**2


def _settled(blurred: list[_Blurred], outliers: list[float]) -> Iterator[Found]:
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


def comparable_times(first: Measurement, second: Measurement) -> tuple[Estimate, Estimate]:
    """Their ratios to the control if they share one, and otherwise their seconds."""
    shared = _share_a_control(first, second)
    one, other = (m.ratio if shared else m.time for m in (first, second))
    assert one and other
    return one, other


def _share_a_control(first: Measurement, second: Measurement) -> bool:
    return first.control == second.control and bool(
        first.control_samples and second.control_samples
    )


def _level_steps(series: Series, cuts: list["Cut"]) -> Iterator[_Blurred]:
    for index, cut in enumerate(cuts):
        then, now = series[cut.before][1], series[cut.after][1]
        kind: ChangeKind = "faster"
        fixes = []
        if _slower(then, now, intervals=False):
            later = (c for c in cuts[index + 1 :] if _recovered(then, now, series[c.after][1]))
            kind, fixes = "slower", [series[at][0] for at in next((c.places for c in later), [])]
        elif not _slower(now, then, intervals=False):
            continue
        choices = []
        for at in cut.places:
            (before, old), (after, new) = series[at - 1], series[at]
            choices.append(Found(kind, before, after, Step(old, new, typical=(then, now))))
        yield _Blurred(choices, cut, fixes)


def _figure(m: Measurement) -> float:
    """The value of its ratio or else its time, without the cost of an interval."""
    ratios = list(map(operator.truediv, m.samples, m.control_samples))
    return statistics.median(ratios or m.samples)


def _recovered(good: Measurement, bad: Measurement, later: Measurement) -> bool:
    """No longer a step from the good level, and more than half of the way back."""

    def slowdown(m: Measurement) -> float:
        before, after = comparable_times(good, m)
        return after.value / before.value

    if later.timer != good.timer or _slower(good, later, intervals=False):
        return False
    return slowdown(later) ** 2 < slowdown(bad)


def _slower(good: Measurement, bad: Measurement, *, intervals: bool = True) -> bool:
    """Puts two stored measurements to the rule. Levels, whose noise is known, need no intervals."""
    assert good.time and bad.time
    if good.timer != bad.timer:
        return False
    evidence = Evidence(
        on_gpu=good.timer != "clock",
        controlled=good.timer != "events" and _share_a_control(good, bad),
        seconds=good.time.value,
    )
    fast, slow = comparable_times(good, bad)
    ratios = [quotient(slow, fast)]
    if not evidence.on_gpu:
        # A CPU's neighbours can slow the kernel or its control alone, so the times must agree.
        ratios.append(quotient(bad.time, good.time))
    return all(is_slower(r if intervals else exactly(r.value), evidence) for r in ratios)
