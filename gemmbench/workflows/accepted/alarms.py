"""The alarms that the results hold, and what accepting one means for a comparison."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gemmbench import store
from gemmbench.model.history import Stored
from gemmbench.model.measurement import Measurement
from gemmbench.report import words
from gemmbench.store.ledger import Ledger
from gemmbench.verdicts.acceptance import Acceptance, Between, fault_of
from gemmbench.verdicts.alarms import Alarm
from gemmbench.verdicts.changes import Change, changes_of, short_id
from gemmbench.verdicts.history import curves_of
from gemmbench.verdicts.stored_times import comparable_times
from gemmbench.workflows.accepted.entries import cases_of, reasons_of
from gemmbench.workflows.config import Config


def alarms_on_record(config: Config, tonight: Sequence[Alarm] = ()) -> list[Alarm]:
    """Those that a night has reported, and the findings that were accepted before one did.

    Tonight's keep their state. Any other is "accepted", with the reason as its note, or has none.
    """
    reasons, alarms = reasons_of(config.values), Ledger(config.results).alarms
    if unseen := reasons.keys() - alarms.keys():
        alarms |= {name: alarm for name, alarm in findings(config).items() if name in unseen}
    for_cases = [one.why for one in cases_of(config.values).values()]
    for name, alarm in alarms.items():
        if name in reasons:
            alarms[name] = replace(alarm, state="accepted", note=reasons[name])
        elif not any(why in alarm.note for why in for_cases):  # its cases are accepted no more
            alarms[name] = replace(alarm, state="", note="")
    return list((alarms | {alarm.id: alarm for alarm in tonight}).values())


def findings(config: Config) -> dict[str, Alarm]:
    """Those of the site, by id."""
    curves = curves_of(store.read_all(config.results).records)
    changes = (change for curve in curves for change in changes_of(curve))
    return {c.id: _alarm_of(c) for c in changes if c.is_regression or c.is_unclear}


def _alarm_of(change: Change) -> Alarm:
    where, at = (change.curve.machine, change.curve.line, change.kernel), str(change.after)
    since = str(change.before) if change.before else None
    errors = {step.after.problem: step.after.error for step in change.steps}
    sentence = words.sentence(change)
    return Alarm(change.id, *where, change.confirmed_kind, "point", since, at, at, errors, sentence)


def acceptances_of(alarm: Alarm, records: Sequence[Stored]) -> Iterator[Acceptance]:
    """One for each of its cases, as large as the stored measurements show it."""
    stored: dict[tuple[str, str], Measurement] = {}
    own = (r for r in records if (r.place.machine, r.measurement.kernel) == _owner(alarm))
    for place, m in sorted(own, key=lambda record: record.measurement.measured_at):
        stored[str(place.point), m.problem] = m
    for problem, error in alarm.errors.items():
        old, new = (stored.get((name or "", problem)) for name in (alarm.since, alarm.newest))
        case = Acceptance(
            short_id(alarm.kernel, problem),
            f"{alarm.kernel}/{problem}",
            between=between_of(alarm),
            why=alarm.note,
        )
        if not alarm.of_speed:
            yield replace(case, error=error, fault=fault_of(new) if new else "")
        elif old and new and old.time and new.time:
            before, after = comparable_times(old, new)
            yield replace(case, slower=after.value / before.value)


def as_measured_again(acceptance: Acceptance, between: Between) -> Acceptance:
    """Stored times are rough, and between the very same two points a change cannot have grown."""
    same = acceptance.slower and between == acceptance.between
    return replace(acceptance, slower=math.inf) if same else acceptance


def between_of(alarm: Alarm) -> Between:
    if alarm.cause == "stack" or not alarm.since:
        return {}
    old, new = (name.removeprefix(alarm.line).removeprefix("-") for name in (alarm.since, alarm.at))
    return {alarm.line: (old, new)}


def _owner(alarm: Alarm) -> tuple[str, str]:
    return alarm.machine, alarm.kernel
