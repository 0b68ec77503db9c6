"""What `track` measured and what changed, for the terminal and as JSON."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from gemmbench.model.history import History
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.report import terminal, words
from gemmbench.support.progress import plain
from gemmbench.verdicts.bit_changes import bit_changes_of
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Curve
from gemmbench.verdicts.totals import Total


class TrackResult(NamedTuple):
    points: list[Point]  # of the range
    measured: list[Point]  # those with figures, from this run or an earlier one
    not_measured: dict[Point, str]
    curves: list[tuple[Curve, list[Change]]]  # over the range, of the cases that were chosen
    history: History  # all that the results folder now holds
    totals: dict[Point, Total]  # of a workload
    unseen: Mapping[str, str] = {}  # by line, the part of it that could not be listed


def for_terminal(result: TrackResult) -> str:
    lines = []
    for curve, changes in result.curves:
        shown = [point for point in result.points if point.line == curve.line]
        lines.append(terminal.history_report(curve, changes, shown) + "\n")
    lines += [
        f"Total GEMM time at {point}: {words.seconds_text(seconds)}, over "
        f"{words.count(timed, 'product')}."
        for point, (seconds, timed) in result.totals.items()
    ]
    lines += [f"Not measured: {point}: {reason}" for point, reason in result.not_measured.items()]
    lines += result.unseen.values()
    if not result.measured:
        lines.append("Nothing could be measured.")
    return plain("\n".join(lines))


def as_json(result: TrackResult) -> dict[str, Any]:
    kernels = (problems for curve, _ in result.curves for problems in curve.kernels.values())
    cases = [case for problems in kernels for series in problems.values() for case in series]
    return {
        "schema": 1,
        "measured": list(map(str, result.measured)),
        "not_measured": {str(point): reason for point, reason in result.not_measured.items()},
        "unseen": dict(result.unseen),
        "changes": [_row(change) for _, changes in result.curves for change in changes],
        "totals": [{"point": str(point)} | t._asdict() for point, t in result.totals.items()],
        "lightly_judged": [_case(point, m) for point, m in cases if m.lightly_judged],
        "undecided": [_case(point, m) for point, m in cases if m.undecided],
        "bits_changed": [
            {"kernel": kernel, "before": str(before), "after": str(after), "problems": problems}
            for curve, _ in result.curves
            for kernel, before, after, problems in bit_changes_of(curve)
        ],
    }


def _case(point: Point, m: Measurement) -> dict[str, Any]:
    return {
        "point": str(point),
        "kernel": m.kernel,
        "problem": m.problem,
        "probes": m.probes,
        "not_probed": m.not_probed,
        "reason": m.reason,
    }


def _row(change: Change) -> dict[str, Any]:
    return {
        "kernel": change.kernel,
        "change": change.kind,
        "before": change.before and str(change.before),
        "after": str(change.after),
        "problems": [step.after.problem for step in change.steps],
        "sentence": words.sentence(change),
    }
