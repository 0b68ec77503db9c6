"""Holding a point against its stored results from a stack that is gone."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from gemmbench.model.history import Stored, curve_id
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.verdicts.changes import Change, changes_of
from gemmbench.verdicts.history import Curve

_STACKS_HELD = 3  # more than one, so that a second update does not clear the first one's alarm
# Older files lack these, which does not mean that their stack did.
_RECORDED_LATER = ("blas", "cublas", "ptxas", "cutlass-dsl")


class EarlierStack(NamedTuple):
    name: str
    curve: dict[str, str]
    point: Point  # the newest that it measured
    measurements: list[Measurement]


def stack_name(curve: dict[str, str], driver: str | None) -> str:
    """A curve holds only the driver's major version still, but a minor update counts here."""
    return hashlib.sha256(f"{curve_id(curve)} {driver}".encode()).hexdigest()[:8]


def earlier_stacks(records: Iterable[Stored], current: str) -> list[EarlierStack]:
    """Of one line on one machine: those first used before the current one, the latest first."""
    stacks: dict[str, list[Stored]] = {}
    for record in sorted(records, key=lambda record: record.measurement.measured_at):
        name = stack_name(record.place.curve, record.measurement.stack.get("driver"))
        if name == current:
            break
        stacks.setdefault(name, []).append(record)
    earlier = []
    for name, members in reversed(stacks.items()):
        if ran := [record for record in members if record.measurement.status != "skipped"]:
            newest = max(record.place.point for record in ran)
            there = [measurement for place, measurement in ran if place.point == newest]
            earlier.append(EarlierStack(name, members[0].place.curve, newest, there))
    return earlier[:_STACKS_HELD]


def worsened(old: Sequence[Measurement], new: Sequence[Measurement]) -> list[Change]:
    """By the rules of history, as if the two were neighbours. The changes' points mean nothing."""
    by_key = {measurement.key: measurement for measurement in old}
    pairs = [(by_key[m.key], m) for m in new if m.key in by_key]
    # An update can move the control too: slowing both alike, or speeding up only the control.
    found = _regressions([(_uncontrolled(then), _uncontrolled(now)) for then, now in pairs])
    seen = {(change.kernel, step.after.problem) for change in found for step in change.steps}
    steady = [
        (then, now)
        for then, now in pairs
        if then.stack.get("torch") == now.stack.get("torch")
        and then.stack.get("cublas") in (None, now.stack.get("cublas"))
        and (now.kernel, now.problem) not in seen
    ]
    return found + _regressions(steady)


def _uncontrolled(measurement: Measurement) -> Measurement:
    return replace(measurement, control="", control_samples=[])


def _regressions(pairs: list[tuple[Measurement, Measurement]]) -> list[Change]:
    curve, ends = Curve("", "", {}), (Point("", (0,)), Point("", (1,)))
    for then, now in pairs:
        series = curve.kernels.setdefault(now.kernel, {})
        series[now.problem] = list(zip(ends, (then, now), strict=True))
    return [change for change in changes_of(curve) if change.is_regression and change.before]


def difference(old: dict[str, Any], new: dict[str, Any]) -> str:
    found = differing(old, new).items()
    return ", ".join(f"{name} from {first} to {second}" for name, (first, second) in found)


def differing(old: dict[str, Any], new: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """Between two measurements' records of their stacks."""
    first, second = ({**side, **side.get("variables", {}), "variables": ""} for side in (old, new))
    return {
        name: (str(first.get(name) or "none"), str(second.get(name) or "none"))
        for name in sorted(first.keys() | second.keys())
        if first.get(name) != second.get(name) and (name in first or name not in _RECORDED_LATER)
    }
