"""Confirming an alarm by measuring again, and bisecting it to a point."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.report import night as report
from gemmbench.store.ledger import Culprit, Recheck, Worse
from gemmbench.verdicts.alarms import Alarm
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Curve
from gemmbench.workflows.nightly.recheck import Aspect, Rechecker


class Confirmer:
    def __init__(self, rechecker: Rechecker, curve: Curve) -> None:
        self._rechecker, self._line, self._curve = rechecker, rechecker.line, curve
        # Points that bisect named, and whose measurements would narrow a finding.
        self.culprits: list[Point] = []

    def confirmed(self, alarm: Alarm, change: Change, *, explained: bool) -> Alarm:
        """At the newest point, so that neither a fluke nor a slow recovery passes for a fault.

        `explained` says that a later step already accounts for all of its cases.
        """
        newest, cases = self._line.known[alarm.newest], self.cases(alarm.kernel, alarm.errors)
        aspect: Aspect = "speed" if alarm.of_speed else "accuracy"
        good = self.baseline(change) or newest
        if alarm.of_speed and (untimed := self._confirmed_despite_a_probe(alarm, good, newest)):
            return untimed
        rechecker = self._rechecker.able_to_show(change.largest.after)
        seen = rechecker.compare(good, newest, cases, aspect)
        if change.before and not seen.worse and self._kernels_file_changed(good, newest):
            # compare reads today's file on both sides, so only stored results can show that edit.
            stored = [step.before for step in change.steps if step.before]
            if (held := self._rechecker.hold(stored, newest, cases, times=1)).worse:
                return replace(alarm, state="confirmed", note="The kernels file itself was edited.")
            seen = held if seen.unclear else seen
        if not seen.worse:
            return _dismissed(alarm, seen, f"Side by side, {newest} is no worse than {good}.")
        alarm = replace(alarm, state="confirmed", note=change.largest.after.reason)
        if all(one.on_both for one in seen.worse):
            elsewhere = f" {good} is now wrong too, so look at the kernels file and the stack."
            return replace(alarm, note=alarm.note + elsewhere * bool(change.before))
        bad = change.after
        if bad != newest and not (own := rechecker.compare(good, bad, cases, aspect)).worse:
            if explained:
                return _dismissed(alarm, own, f"Side by side, {bad} is no worse than {good}.")
            bad = newest
        return self.bisected(alarm, good, bad, seen.worse[0], rechecker)

    def _confirmed_despite_a_probe(self, alarm: Alarm, good: Point, newest: Point) -> Alarm | None:
        """For a slowdown with an end that fails a probe, which `compare` would not time."""
        old, new = (
            [m for m in self._curve.at(alarm.kernel, point) if m.problem in alarm.errors]
            for point in (good, newest)
        )
        if not any(m.by_probe for m in new):
            note = f"{good} fails a probe, so being slower than it is no regression."
            return (
                replace(alarm, state="refuted", note=note) if any(m.by_probe for m in old) else None
            )
        held = self._rechecker.hold(old, newest, self.cases(alarm.kernel, alarm.errors), times=2)
        if any(one.change == "slower" for one in held.worse):
            return replace(
                alarm, state="confirmed", note="It fails a probe, so it is not bisected."
            )
        return _dismissed(alarm, held, f"Measured again, {newest} is no slower than {good}.")

    def baseline(self, change: Change) -> Point | None:
        """The last good point, or an earlier one where noise has blurred the step's place."""
        step = change.largest
        series = self._curve.kernels[change.kernel][step.after.problem]
        typical = (p for p, m in series if step.typical and m is step.typical[0])
        return min([change.before, *typical]) if change.before else None

    def _kernels_file_changed(self, old: Point, new: Point) -> bool:
        project = self._rechecker.project
        if not (repository := project.catalog.repositories.get(self._line.name)):
            return False
        changed = {repository.folder / name for name in repository.changed_files(old, new)}
        return any(suite.kernels_file in changed for suite in project.suites)

    def bisected(
        self, alarm: Alarm, good: Point, bad: Point, worst: Worse, by: Rechecker | None = None
    ) -> Alarm:
        (case,) = self.cases(alarm.kernel, [worst.problem])
        found = (by or self._rechecker).bisect(alarm.id, good, bad, case, worst.change)
        if not isinstance(found, Culprit):
            return replace(alarm, note=f"{alarm.note} Bisecting named no point: {found}".strip())
        by_hash = {point.hash: point for point in self._line.known.values()} | self._line.known
        before, after = by_hash.get(found.before), by_hash.get(found.after)
        if before and after and alarm.cause == "point" and str(after) != alarm.at:
            self.culprits += [before, after]
        culprit = report.point_text(after) if after else found.after
        inner = found.in_submodule and f", through {found.in_submodule}"
        return replace(alarm, culprit=culprit + inner)

    def cases(self, kernel: str, problems: Iterable[str]) -> list[Case]:
        return [self._by_name[kernel, problem] for problem in problems]

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], Case]:
        return {(case.spec.name, str(case.problem)): case for case in self._line.cases}


def _dismissed(alarm: Alarm, seen: Recheck, refutation: str) -> Alarm:
    state = "unconfirmed" if seen.unclear else "refuted"
    return replace(alarm, state=state, note=seen.unclear or refutation)
