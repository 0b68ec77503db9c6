"""Which neighbours' stored times are worth settling side by side."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.verdicts.history import Curve, Series
from gemmbench.verdicts.side_by_side import answer_for
from gemmbench.verdicts.slowdown import Evidence, exactly, is_slower, quotient
from gemmbench.verdicts.speed_steps import levels_in
from gemmbench.verdicts.stored_times import comparable_times, timed_part

_PLACES_TRIED = 3  # of those where noise allows a step between two levels to be


class Suspect(NamedTuple):
    before: Point
    after: Point
    measurement: Measurement  # at `after`


def suspects_of(curve: Curve) -> Iterator[Suspect]:
    """Those that have no answer yet. On a long line, one answer can raise the next suspect."""
    for problems in curve.kernels.values():
        for series in map(timed_part, problems.values()):
            for index in _suspected(series):
                (before, _), (after, measurement) = series[index - 1 : index + 1]
                if answer_for(before, measurement) is None:
                    yield Suspect(before, after, measurement)


def _suspected(series: Series) -> Iterator[int]:
    if (levels := levels_in(series)) is None:
        pairs = enumerate(itertools.pairwise(m for _, m in series), start=1)
        yield from (index for index, pair in pairs if _may_differ(*pair))
        return
    for cut in levels.cuts:
        if not _may_differ(series[cut.before][1], series[cut.after][1]):
            continue
        for index in cut.places[:_PLACES_TRIED]:
            answer = answer_for(series[index - 1][0], series[index][1])
            if answer is None:
                yield index
            if answer is None or answer.speed != "same":
                break


def _may_differ(then: Measurement, now: Measurement) -> bool:
    """Whether their step would count, had they been timed in turns.

    Their intervals may overlap: a step that noise blurs is the one that most needs timing.
    """
    assert then.time and now.time
    if then.timer != now.timer:
        return False
    before, after = comparable_times(then, now)
    loss, gain = quotient(after, before), quotient(before, after)
    own_loss, own_gain = quotient(now.time, then.time), quotient(then.time, now.time)
    if then.timer != "clock":
        # A control that moves can hide a slowdown, as well as make one.
        evidence = Evidence(on_gpu=True, paired=True)
        return any(is_slower(exactly(r.value), evidence) for r in (loss, gain, own_loss))
    # On a shared CPU either figure often moves alone.
    evidence = Evidence(paired=True, noise=loss.spread / 2)
    ways = (loss, own_loss), (gain, own_gain)
    return any(all(is_slower(exactly(r.value), evidence) for r in way) for way in ways)
