"""Whether an alarm is a change whose cases were accepted, as in its pull request."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.verdicts.acceptance import (
    Acceptance,
    accepted_slowdown,
    accuracy_excess,
    reasons_for,
)
from gemmbench.verdicts.alarms import Alarm
from gemmbench.verdicts.changes import short_id
from gemmbench.verdicts.stack_changes import differing, worsened
from gemmbench.workflows.accepted.register import Register
from gemmbench.workflows.nightly.recheck import Aspect, Rechecker


class Cover(NamedTuple):
    why: str
    up_to: Point | None = None  # where the change was seen to be within them. None if it is not
    unclear: str = ""


class AcceptedCases:
    """For one line, whose alarms come newest first."""

    def __init__(self, register: Register, rechecker: Rechecker) -> None:
        self._register, self._rechecker = register, rechecker
        # The last point for which each acceptance has answered. A pull request of several commits
        # may make several steps, and all of them together must fit in it.
        self._used: dict[str, Point] = {}

    def of_step(
        self, alarm: Alarm, cases: Sequence[Case], since: Point, ends: Sequence[Point]
    ) -> Cover | None:
        """None if nothing bears on it. The first of `ends` that shows a change decides."""
        between = {alarm.line: (since.release, ends[0].release)}
        found = self._register.crossed(between, _ids(alarm))
        if alarm.cause == "growth":  # what they answered for is behind `since`
            found = [one for one in found if repr(one) not in self._used]
        if not (found := [one for one in found if _bears_on(one, alarm)]):
            return None
        aspect: Aspect = "speed" if alarm.of_speed else "accuracy"
        used = [self._used[repr(one)] for one in found if repr(one) in self._used]
        for end in dict.fromkeys(max([end, *used]) for end in ends):
            seen = self._rechecker.compare_with_accepted(since, end, cases, found, aspect)
            if seen.worse or seen.unclear:
                return Cover(reasons_for(found), unclear="" if seen.worse else seen.unclear)
            if seen.cleared:
                self._used |= dict.fromkeys(map(repr, found), end)
                return Cover(reasons_for(found), end)
        return None

    def of_stored(
        self, alarm: Alarm, at: Point, old: Sequence[Measurement], new: Sequence[Measurement]
    ) -> Cover | None:
        """Where nothing can be compared: the old stack is gone, or no point was ever right."""
        ids, before = _ids(alarm), {m.key: m for m in old}
        if not (new := [m for m in new if short_id(m.kernel, m.problem) in ids]):
            return None
        found = [one for one in self._register.every if one.id in ids]
        if old:
            found = self._register.crossed(differing(old[0].stack, new[0].stack), ids)
        found = [one for one in found if _bears_on(one, alarm)]
        for m in new:
            own = [one for one in found if one.id == short_id(m.kernel, m.problem)]
            if not (alarm.of_speed and m.key in before):
                beyond = bool(accuracy_excess(own, m))
            else:
                factor, then = accepted_slowdown(own), before[m.key]
                scaled = replace(then, samples=[s * (factor or 1) for s in then.samples])
                beyond = not factor or any(c.of_speed for c in worsened([scaled], [m]))
            if beyond:
                return Cover(reasons_for(found)) if found else None
        return Cover(reasons_for(found), at)


def _ids(alarm: Alarm) -> list[str]:
    return [short_id(alarm.kernel, problem) for problem in alarm.errors]


def _bears_on(acceptance: Acceptance, alarm: Alarm) -> bool:
    of_accuracy = acceptance.fault or acceptance.error is not None
    return bool(acceptance.slower if alarm.of_speed else of_accuracy)
