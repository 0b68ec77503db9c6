"""Steps that were settled by timing two neighbours in turns, which outranks their stored times."""

import itertools
from collections.abc import Iterator

from gemmbench.model.measurement import Measurement, SideBySide
from gemmbench.model.point import Point
from gemmbench.verdicts.history import Series
from gemmbench.verdicts.slowdown import Evidence, exactly, is_slower
from gemmbench.verdicts.steps import Found, Step
from gemmbench.verdicts.stored_times import is_mostly_the_controls, slowdown, slower


def answer_for(before: Point, after: Measurement) -> SideBySide | None:
    return next((a for a in after.side_by_side if a.against == before.full_name), None)


def answers_in(series: Series) -> dict[int, SideBySide]:
    """Those that decide a step, by the index of its later point."""
    answers = {}
    for index, ((before, then), (_, now)) in enumerate(itertools.pairwise(series), start=1):
        answer = answer_for(before, now) if now.side_by_side else None
        if answer and (answer.speed != "unclear" or _blames_the_control(answer, then, now)):
            answers[index] = answer
    return answers


def settled_steps(series: Series, answers: dict[int, SideBySide]) -> Iterator[Found]:
    for index, answer in answers.items():
        (before, then), (point, now) = series[index - 1 : index + 1]
        if answer.speed == "worse":
            fixed_in = fix_of(series, answers, index)
            yield Found("slower", before, point, Step(then, now, fixed_in, settled=answer))
        elif answer.speed == "better":
            yield Found("faster", before, point, Step(then, now, settled=answer))


def fix_of(series: Series, answers: dict[int, SideBySide], start: int) -> Point | None:
    """The first point after the slowdown at `start` with a proven gain that undoes it.

    Times are chained from step to step, so that a control that moved at a settled step is left out.
    """

    def link(index: int) -> float:
        answer = answers.get(index)
        return answer.ratio if answer else slowdown(series[index - 1][1], series[index][1])

    (_, good), (_, bad) = series[start - 1 : start + 1]
    size = level = link(start)
    for index in range(start + 1, len(series)):
        level *= link(index)
        point, now = series[index]
        gained = (index in answers and answers[index].speed == "better") or slower(now, bad)
        still_slower = _passes(level, answers[start]) if start in answers else slower(good, now)
        if gained and level**2 < size and not still_slower:
            return point
    return None


def _blames_the_control(answer: SideBySide, then: Measurement, now: Measurement) -> bool:
    """Even an unclear answer does, if neither it nor the kernel's own time shows a slowdown."""
    return not _passes(answer.ratio, answer) and is_mostly_the_controls(then, now)


def _passes(ratio: float, answer: SideBySide) -> bool:
    return is_slower(exactly(ratio), Evidence(paired=True, chosen=answer.threshold))
