"""Raising one line's alarms: from an update, from steps in its history, and from the pin."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Literal

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.report import night as report
from gemmbench.report import words
from gemmbench.store.ledger import Recheck, Worse
from gemmbench.verdicts.alarms import Alarm, Night, covering, growth, has_grown
from gemmbench.verdicts.changes import Change, changes_of, short_id
from gemmbench.verdicts.probing import case_is_right
from gemmbench.verdicts.stack_changes import EarlierStack, worsened
from gemmbench.workflows.accepted.register import Register
from gemmbench.workflows.nightly.accepted_cases import AcceptedCases, Cover
from gemmbench.workflows.nightly.confirming import Confirmer
from gemmbench.workflows.nightly.following import StoredLine
from gemmbench.workflows.nightly.recheck import Rechecker


class Watch:
    def __init__(self, rechecker: Rechecker, stored: StoredLine, register: Register) -> None:
        self._rechecker, self._line, self._ledger = rechecker, rechecker.line, rechecker.ledger
        self._stored, self._curve, self._reasons = stored, stored.curve, dict(register.reasons)
        self._accepted_cases = AcceptedCases(register, rechecker)
        self.found = Night()
        self._confirmer = Confirmer(rechecker, stored.curve)
        self.culprits = self._confirmer.culprits
        # So that one fault is not reported again under another cause.
        self._explained: set[tuple[str, str, bool]] = set()
        self._since_pin: set[tuple[str, str, bool]] = set()

    def run(self) -> None:
        for stack in self._stored.earlier:
            self._hold_against(stack)
        by_stack, self._explained = self._explained, set()
        changes = [
            change
            for change in changes_of(self._curve)
            if change.is_regression or change.is_unclear
        ]
        # Newest first: a later step explains the growth of an earlier one.
        for change in sorted(changes, key=lambda change: change.after, reverse=True):
            if change.after <= self._line.points[-1]:
                self._judge_step(change, by_stack)
        if self._line.pin and self._tip and self._line.pin < self._tip:
            self._hold_against_pin(self._line.pin, self._tip)

    @cached_property
    def _tip(self) -> Point | None:
        return max((p for p in self._curve.points if p <= self._line.points[-1]), default=None)

    def _judge_step(self, change: Change, by_stack: set[tuple[str, str, bool]]) -> None:
        steps = [step for step in change.steps if not step.fixed_in]
        if change.before is None:
            steps = [s for s in steps if (change.kernel, s.after.problem, False) not in by_stack]
        steps.sort(key=lambda step: step is not change.largest)
        alarm = self._alarm(
            change.id,
            change.kernel,
            change.confirmed_kind,
            "point",
            since=str(change.before) if change.before else None,
            at=change.after,
            problems=[step.after.problem for step in steps or change.steps],
            sentence=words.sentence(change),
        )
        if change.fixed_in:
            self.found.alarms.append(replace(alarm, state="fixed"))
        elif steps:
            self._add(self._accepted(alarm) or self._judged_by_its_cases(alarm, change))

    def _judged_by_its_cases(self, alarm: Alarm, change: Change) -> Alarm:
        at, explained = change.after, alarm.cases <= self._explained
        if good := self._confirmer.baseline(change):
            # Noise can place a step too early, unless a later step explains the rest.
            later = [] if explained else [self._line.known[alarm.newest]]
            cover = self._cover(alarm, good, at, *later)
        else:
            cover = self._accepted_cases.of_stored(alarm, at, [], self._stored_at(at))
        if covered := self._covered(alarm, cover):
            return covered
        return _beyond(self._confirmer.confirmed(alarm, change, explained=explained), cover)

    def _cover(self, alarm: Alarm, since: Point, *ends: Point) -> Cover | None:
        cases = self._confirmer.cases(alarm.kernel, alarm.errors)
        return self._accepted_cases.of_step(alarm, cases, since, ends)

    def _covered(self, alarm: Alarm, cover: Cover | None) -> Alarm | None:
        """As if its own id had been accepted at that point, so that it may not grow from there."""
        if cover and cover.unclear:
            return replace(alarm, state="unconfirmed", note=cover.unclear)
        if not (cover and cover.up_to):
            return None
        there = {m.problem: m.error for m in self._curve.at(alarm.kernel, cover.up_to)}
        errors = {problem: there.get(problem, error) for problem, error in alarm.errors.items()}
        then = replace(alarm, newest=str(cover.up_to), errors=errors)
        self._ledger.add_alarm(replace(then, state="accepted", note=cover.why))
        self._reasons[alarm.id] = cover.why
        return self._accepted(alarm)

    def _hold_against(self, stack: EarlierStack) -> None:
        old = stack.measurements
        if stack.curve == self._curve.stack:  # a minor update of the driver: nothing new is stored
            suspects, times = [(m.kernel, m.problem) for m in old], 2
        elif new := self._stored_at(stack.point):
            suspects, times = _names(worsened(old, new)), 1
            if lost := {m.kernel for m in old} - {m.kernel for m in new if m.status != "skipped"}:
                self.found.notes.append(f"No longer run on this stack: {', '.join(sorted(lost))}.")
        else:
            self.found.doubts.append(
                f"The stack has changed, and {stack.point} could not be measured on the new one."
            )
            return
        cases = [
            case
            for kernel, problem in suspects
            for case in self._confirmer.cases(kernel, [problem])
        ]
        seen = self._rechecker.hold(old, stack.point, cases, times=times) if cases else Recheck([])
        if seen.unclear:
            self.found.doubts.append(f"The stack has changed, and is not judged: {seen.unclear}.")
        worse = [one for one in seen.worse if _case_of(one) not in self._explained]
        if self._tip and self._tip > stack.point:  # a later point may have worked round it
            still = set(_names(worsened(old, self._stored_at(self._tip))))
            worse = [one for one in worse if (one.kernel, one.problem) in still]
        cause = f"at {stack.point} since the stack changed ({seen.stack_difference})"
        for alarm, _ in self._grouped(worse, "stack", stack.name, stack.point, cause):
            there = self._stored_at(stack.point)
            cover = self._accepted_cases.of_stored(alarm, stack.point, old, there)
            self._add(self._accepted(alarm) or self._covered(alarm, cover) or _beyond(alarm, cover))

    def _hold_against_pin(self, pin: Point, tip: Point) -> None:
        seen = self._rechecker.compare(pin, tip, self._line.cases, "accuracy", "speed")
        if seen.unclear:
            judged = seen.cleared or seen.worse
            remark = f"{tip} against the pinned {pin} is {'partly ' * bool(judged)}unclear"
            (self.found.notes if judged else self.found.doubts).append(f"{remark}: {seen.unclear}")
        worse = [w for w in seen.worse if not w.on_both and _case_of(w) not in self._since_pin]
        cause = f"in {tip}, against the pinned {pin}"
        for alarm, worst in self._grouped(worse, "pin", str(pin), tip, cause):
            accepted = self._accepted(alarm) or self._covered(alarm, self._cover(alarm, pin, tip))
            self._add(accepted or self._confirmer.bisected(alarm, pin, tip, worst))

    def _accepted(self, alarm: Alarm) -> Alarm | None:
        """None unless an acceptance covers it. If it has outgrown that, a new alarm says so."""
        if alarm.id in self._reasons and alarm.id not in self._ledger.alarms:
            self._ledger.add_alarm(alarm)
        known = [self._ledger.alarms[name] for name in self._reasons if name in self._ledger.alarms]
        if not (accepted := covering(alarm, known, self._line.known)):
            return None
        grown, note = growth(accepted, alarm, self._curve), self._reasons[accepted.id]
        then, newest = self._line.known.get(accepted.newest), self._line.known[alarm.newest]
        slower = None
        if alarm.cases <= self._explained:
            grown = ""
        elif not grown and alarm.of_speed and then and then < newest:
            seen = self._rechecker.compare(
                then, newest, self._confirmer.cases(alarm.kernel, alarm.errors), "speed"
            )
            slower = next(iter(seen.worse), None)
            grown = f"{slower.figures} at {slower.problem}" if slower else ""
            if seen.unclear and not grown:
                self.found.notes.append(
                    f"Whether {accepted.id} has grown is unclear: {seen.unclear}"
                )
        if not grown:
            return replace(alarm, state="accepted", note=note)
        alarm = replace(
            alarm,
            id=short_id(accepted.id, "growth"),
            cause="growth",
            since=accepted.newest,
            sentence=f"{alarm.kernel} has got worse since {accepted.id} was accepted, "
            f"from {accepted.newest} to {alarm.newest}: {grown}.",
            state="confirmed",
        )
        if later := self._accepted(alarm):
            return later
        if then and (later := self._covered(alarm, self._cover(alarm, then, newest))):
            return later
        if slower and then:
            return self._confirmer.bisected(alarm, then, newest, slower)
        return replace(
            alarm, culprit=self._where_it_grew(accepted, then or self._line.known[alarm.at])
        )

    def _where_it_grew(self, accepted: Alarm, since: Point) -> str:
        """From the stored errors, since `bisect` counts all wrong answers alike."""
        stored = self._curve.kernels[accepted.kernel]
        neighbours = set(pairwise(self._line.points))
        steps = [
            (before, after)
            for problem, error in accepted.errors.items()
            for (before, old), (after, new) in pairwise(stored.get(problem, ()))
            if before >= since and has_grown(error, new) and not has_grown(error, old)
        ]
        step = min(steps, default=None)
        return report.point_text(step[1]) if step and step in neighbours else ""

    def _add(self, alarm: Alarm) -> None:
        self.found.alarms.append(alarm)
        if alarm.state in ("confirmed", "unconfirmed") and alarm.id not in self._reasons:
            self._ledger.add_alarm(alarm)
        if alarm.state in ("confirmed", "accepted"):
            self._explained |= alarm.cases
            pin, at = self._line.pin, self._line.known[alarm.at]
            if pin and pin < at and alarm.cause != "stack":
                self._since_pin |= alarm.cases

    def _grouped(
        self, worse: list[Worse], cause: Literal["pin", "stack"], since: str, at: Point, where: str
    ) -> list[tuple[Alarm, Worse]]:
        """One confirmed alarm for each kernel and kind of change, with its worst case."""
        groups: dict[tuple[str, str], list[Worse]] = {}
        for one in worse:
            groups.setdefault((one.kernel, one.change), []).append(one)
        alarms = []
        for (kernel, change), found in groups.items():
            problems = [one.problem for one in found]
            alarm = self._alarm(
                short_id(self._curve.machine, self._line.name, kernel, change, since),
                kernel,
                change,
                cause,
                since=since,
                at=at,
                problems=problems,
                sentence=report.sentence(kernel, change, where, found[0].figures, problems),
            )
            alarms.append((replace(alarm, state="confirmed"), found[0]))
        return alarms

    def _alarm(
        self,
        name: str,
        kernel: str,
        change: str,
        cause: Literal["point", "pin", "stack"],
        *,
        since: str | None,
        at: Point,
        problems: Sequence[str],
        sentence: str,
    ) -> Alarm:
        newest: Point = at
        errors: dict[str, float | None] = {}
        for problem in problems:
            series = self._curve.kernels.get(kernel, {}).get(problem, [])
            showing = (
                (p, m) for p, m in series if (m.wrong if change == "broke" else case_is_right(m))
            )
            seen = [(p, m.error) for p, m in showing if p <= self._line.points[-1]]
            point, errors[problem] = seen[-1] if seen else (at, None)
            newest = max(newest, point)
        where = (self._curve.machine, self._line.name)
        alarm = Alarm(
            name, *where, kernel, change, cause, since, str(at), str(newest), errors, sentence
        )
        return replace(alarm, subject=at.subject)

    def _stored_at(self, point: Point) -> list[Measurement]:
        return list(self._stored.at(point).values())


def _beyond(alarm: Alarm, cover: Cover | None) -> Alarm:
    if not (cover and alarm.state == "confirmed"):
        return alarm
    return replace(alarm, note=f"{alarm.note} It is more than was accepted ({cover.why}).".strip())


def _case_of(worse: Worse) -> tuple[str, str, bool]:
    return worse.kernel, worse.problem, worse.change == "slower"


def _names(changes: list[Change]) -> list[tuple[str, str]]:
    names = ((change.kernel, step.after.problem) for change in changes for step in change.steps)
    return list(dict.fromkeys(names))
