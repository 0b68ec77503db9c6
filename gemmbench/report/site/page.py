"""Putting the page together as one file, which asks the network for nothing."""

from collections import Counter
from collections.abc import Container
from pathlib import Path

import jinja2

from gemmbench.report import words
from gemmbench.report.site import evidence, launched, line_data, links
from gemmbench.report.site.groups import groups_of
from gemmbench.report.site.kernels import notes_of
from gemmbench.report.site.marks import SIGNS
from gemmbench.report.site.remarks import Remarks
from gemmbench.report.site.tradeoff import tradeoffs
from gemmbench.stacks import lines
from gemmbench.verdicts.alarms import STATES
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Curve

_HERE = Path(__file__).parent
_GAINS = ("more accurate", "faster", "turned right")
# They share one scope, and each uses only those before it.
_SCRIPTS = ("text", "history", "pin", "place", "graphs", "choosers", "sides", "grid", "page")


def render(
    curves: list[Curve],
    changes: list[Change],
    damage: list[str],
    *,
    has_explorer: bool,
    remarks: Remarks,
    listed_code: Container[str],
) -> str:
    """`changes` come worst first. `listed_code` has the names of the listings beside the page."""
    curves = _in_order([curve for curve in curves if curve.kernels_run])
    notes = notes_of(curves)
    by_kernel: dict[tuple[int, str], list[Change]] = {}
    for change in changes:
        by_kernel.setdefault((id(change.curve), change.kernel), []).append(change)
    real = [change for change in changes if not notes[change.kernel].is_known_case]
    known = [change for change in changes if notes[change.kernel].is_known_case]
    findings = [change for change in real if change.is_regression]
    listed = {change.id for change in changes if change.is_regression or change.is_unclear}
    alarms = {alarm.id: alarm for alarm in remarks.alarms}
    accepted = {alarm.id: alarm.note for alarm in alarms.values() if alarm.state == "accepted"}
    stacks = Counter((curve.machine, curve.line) for curve in curves)
    data = {
        "signs": list(SIGNS.items()),
        "lines": [
            line_data.line_data(c, [x for x in changes if x.curve is c], notes, remarks.yanked)
            for c in curves
        ],
        "tradeoffs": tradeoffs(curves, changes, notes),
        "accepted": list(accepted),
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "words": words,
        "links": links,
        "evidence": evidence,
        "launched": lambda change: launched.code_of(change, listed_code),
        "groups_of": groups_of,
        "stack_id": line_data.stack_id,
        "signs": SIGNS,
        "notes": notes,
        "alarms": alarms,
        "accepted_for": accepted,
        "beside": lambda change: by_kernel[id(change.curve), change.kernel],
        "has_other_stacks": lambda curve: stacks[curve.machine, curve.line] > 1,
    }
    worst_first = {state: rank for rank, state in enumerate(STATES)}
    page = templates.get_template("index.html").render(
        curves=curves,
        points={point for curve in curves for point in curve.points},
        findings=findings,
        tally=_tally(findings),
        unclear=[change for change in real if change.is_unclear],
        gains=[change for change in real if change.kind in _GAINS],
        known_findings=[change for change in known if change.id in listed],
        known_gains=[change for change in known if change.kind in _GAINS],
        other_alarms=sorted(
            (alarm for alarm in alarms.values() if alarm.id not in listed),
            key=lambda alarm: worst_first.get(alarm.state, len(STATES)),
        ),
        damage=damage,
        has_explorer=has_explorer,
        data=data,
        style=_source("site.css"),
        script="\n".join(_source(f"{name}.js") for name in _SCRIPTS),
    )
    return page.encode(errors="replace").decode()  # a log can hold half of a character


def _tally(findings: list[Change]) -> str:
    still_open, fixed = sum(c.is_open for c in findings), sum(bool(c.fixed_in) for c in findings)
    dropped = len(findings) - still_open - fixed
    return f"{still_open} open, {fixed} fixed" + f", {dropped} no longer tracked" * bool(dropped)


def _in_order(curves: list[Curve]) -> list[Curve]:
    """GPUs first, lines in their usual order, and the machine or stack last in use first."""
    places = {name: place for place, name in enumerate(lines.names())}
    last = {id(curve): line_data.measured_last(curve) for curve in curves}
    newest_first = sorted(curves, key=lambda curve: last[id(curve)], reverse=True)
    # By the day, so that machines which run every night do not swap places as they finish.
    last_day = {curve.machine: last[id(curve)][:10] for curve in reversed(newest_first)}
    machines = sorted(sorted(last_day), key=last_day.__getitem__, reverse=True)

    def order(curve: Curve) -> tuple[bool, bool, int, int, str]:
        machine, place = machines.index(curve.machine), places.get(curve.line, -1)
        return curve.abandoned, "driver" not in curve.stack, machine, place, curve.line

    return sorted(newest_first, key=order)


def _source(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")
