"""Steps in a kernel's speed: between neighbours on a short line, between levels on a long one."""

import math
import operator
import statistics
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.model.statistics import Estimate
from gemmbench.verdicts.history import Series
from gemmbench.verdicts.steps import Found, Step, neighbour_steps

if TYPE_CHECKING:
    from gemmbench.verdicts.levels import Cut

# Two points are timed in different processes, minutes or months apart, and each process has a bias
# of its own that no interval within it can show. A step must clear these as well.
_GPU_STEP, _SHORT_GPU_STEP, _UNCONTROLLED_GPU_STEP, _CPU_STEP = 1.05, 1.10, 1.20, 2.0
_SHORT_SECONDS = 20e-6
# On an H100, single problems moved by up to 9% between releases that launched the same kernel.
_LONE_STEP = 1.10
_UNMOVED = 1.01  # if the kernel's own time stayed within this, it was the control that moved
_OWN_SHARE = 1 / 3
_FEWEST_SAMPLES = 2
# From this many points on, most neighbours run the same code, so their differences are noise.
# Releases differ more often than commits do, and a fault that lasts just one of them matters.
_MANY_COMMITS, _MANY_RELEASES = 16, 64
_LEAST_NOISE = math.log(_GPU_STEP) / 10
# A lone point at the end of a line is doubted once its kernel has had this many outliers of this
# share of its size.
_PRECEDENTS, _PRECEDENT_SHARE = 2, 0.7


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
        timed = [(p, m) for p, m in series if m.status == "pass"]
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
    believed = {(found.kind, found.after) for found, weight in weighed if weight == "proof"}
    signs = {(f.kind, f.after, f.step.after.shape) for f, weight in weighed if weight == "sign"}
    believed |= {key for key, count in Counter(sign[:2] for sign in signs).items() if count > 1}
    for found, weight in weighed:
        if weight and (found.kind, found.after) in believed:
            yield found
        elif weight and found.kind == "slower":
            yield found._replace(kind="perhaps slower")


def _weight(found: Found) -> Literal["proof", "sign", "hint", ""]:
    """The ratio alone proves little where the launch is the same, or the control made the step."""
    good, bad = found.step.timed[:: 1 if found.kind == "slower" else -1]
    assert good.time and bad.time
    if not good.launches:
        return "proof"
    fast, slow = comparable_times(good, bad)
    large, relaunched = slow.value >= _LONE_STEP * fast.value, good.launches != bad.launches
    # A GPU that reaches its power limit while it samples gives a wide interval, and a biased ratio.
    steady = slow.low > _GPU_STEP * fast.high
    if bad.time.value <= _UNMOVED * good.time.value:
        return "hint" if large or (relaunched and steady) else ""
    if is_mostly_the_controls(good, bad):
        return "hint"
    return "proof" if large or relaunched else "sign" if steady else "hint"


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

    def agreed(kind: str, points: Iterable[Point]) -> Point:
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
    if first.control == second.control and (one := first.ratio) and (other := second.ratio):
        return one, other
    assert first.time and second.time
    return first.time, second.time


def _level_steps(series: Series, cuts: list["Cut"]) -> Iterator[_Blurred]:
    for index, cut in enumerate(cuts):
        then, now = series[cut.before][1], series[cut.after][1]
        kind, fixes = "faster", []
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
    """Levels need no intervals: their noise was judged from point to point."""

    def clears(fast: Estimate, slow: Estimate, step: float) -> bool:
        return slow.value > step * fast.value and (slow.low > fast.high or not intervals)

    assert good.time and bad.time
    if good.timer != bad.timer:
        return False
    times = comparable_times(good, bad)
    if good.timer == "clock":
        # A CPU's neighbours can slow either one of the pair alone, so both must agree.
        return clears(*times, _CPU_STEP) and clears(good.time, bad.time, _CPU_STEP)
    if times[0] == good.time or good.timer == "events":
        return clears(*times, _UNCONTROLLED_GPU_STEP)
    short = good.time.value < _SHORT_SECONDS
    return clears(*times, _SHORT_GPU_STEP if short else _GPU_STEP)
