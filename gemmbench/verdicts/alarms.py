"""What a night reports, when an acceptance covers it, and the night's verdict."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.verdicts.accuracy import error_grew
from gemmbench.verdicts.history import Curve, Series

# Worst first.
STATES = ("confirmed", "unconfirmed", "accepted", "refuted", "fixed")


@dataclass(frozen=True)
class Alarm:
    id: str
    machine: str
    line: str
    kernel: str
    change: str  # broke, less accurate or slower
    # A step in history, creep since the pinned point, an update, or an accepted alarm that grew.
    cause: Literal["point", "pin", "stack", "growth"]
    since: str | None  # the point or stack that it is held against
    at: str
    newest: str  # the last point at which it was seen
    errors: dict[str, float | None]  # there, by problem. None for a crash
    sentence: str
    state: str = "unconfirmed"
    note: str = ""
    culprit: str = ""
    subject: str = ""  # of the commit `at`, by which it is known again after a rebase

    @property
    def of_speed(self) -> bool:
        return self.change == "slower"

    @property
    def cases(self) -> set[tuple[str, str, bool]]:
        return {(self.kernel, problem, self.of_speed) for problem in self.errors}


def covering(alarm: Alarm, accepted: Iterable[Alarm], points: Mapping[str, Point]) -> Alarm | None:
    """A finding stays accepted when its id moves: a new stack, a gap filled, a rebase."""

    def covers(old: Alarm) -> bool:
        kinds = {(a.machine, a.line, a.kernel, a.change, a.cause) for a in (old, alarm)}
        if len(kinds) > 1 or alarm.cause != "point":
            return False
        if old.since is None and alarm.since is None:
            return True
        first, now, last = (points.get(name or "") for name in (old.since, alarm.at, old.at))
        if last is None and not alarm.of_speed:  # a slowdown's growth could no longer be measured
            return bool(old.subject) and old.subject == alarm.subject
        return bool(now and last and now <= last and (first < now if first else now == last))

    matches = [old for old in accepted if old.id == alarm.id or covers(old)]
    return min(matches, key=lambda old: old.id != alarm.id, default=None)


def growth(accepted: Alarm, alarm: Alarm, curve: Curve) -> str:
    """How it has spread or become less accurate, if it has. Speed needs measuring, to tell.

    An alarm holds only errors. The curve that raised it tells each case's accumulator and fault.
    """
    stored = curve.kernels.get(alarm.kernel, {})
    # A failed probe shows on every problem of its kernel, so on a new one it has not spread.
    probed = {problem for problem, series in stored.items() if _last_fault_is_a_probes(series)}
    known = accepted.errors.keys() | (probed if alarm.change == "broke" else set())
    if spread := [problem for problem in alarm.errors if problem not in known]:
        return f"it now also shows at {', '.join(spread[:3])}"
    if alarm.of_speed:
        return ""
    for problem, now in alarm.errors.items():
        if (then := accepted.errors.get(problem)) is None:
            continue
        if now is None:
            return f"it now crashes at {problem}"
        sources = (m for _, m in reversed(stored.get(problem, [])) if m.error == now)
        if has_grown(then, next(sources, Measurement(problem=problem, errors={"relative": now}))):
            return f"its relative error went from {then:.2g} to {now:.2g} at {problem}"
    return ""


def _last_fault_is_a_probes(series: Series) -> bool:
    return next((m.by_probe for _, m in reversed(series) if m.wrong), False)


def has_grown(error: float | None, now: Measurement) -> bool:
    """Whether the case is worse now than when it had this error, which is None for a crash."""
    if error is None or now.status == "skipped":
        return False
    return now.status == "crashed" or error_grew(replace(now, errors={"relative": error}), now)


@dataclass
class Night:
    measured: list[Point] = field(default_factory=list)
    not_measured: dict[Point, str] = field(default_factory=dict)
    postponed: int = 0
    lightly_judged: list[Point] = field(default_factory=list)  # still, when the night ends
    alarms: list[Alarm] = field(default_factory=list)
    # What keeps the night from passing, and what is only worth knowing.
    doubts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def alarms_in(self, state: str) -> list[Alarm]:
        return [alarm for alarm in self.alarms if alarm.state == state]

    @property
    def verdict(self) -> Literal["safe", "regressed", "inconclusive"]:
        if self.alarms_in("confirmed"):
            return "regressed"
        return "inconclusive" if self.doubts or self.alarms_in("unconfirmed") else "safe"
