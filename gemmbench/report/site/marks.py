"""How one case stands at each point of its line, and which finding is open there."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Series
from gemmbench.verdicts.steps import Step

# Worst first, each with a sign that needs no colour.
SIGNS = {
    "wrong": "✕",
    "failed": "!",
    "less accurate": "≈",
    "slower": "▼",
    "wrong on purpose": "○",
    "lightly judged": "?",
    "right": "✓",
    "not measured": "–",
}


class Marks(NamedTuple):
    """Both have an item for each point of the line."""

    states: list[str]  # of the measurement itself: a key of SIGNS, or undecided
    findings: list[Change | None]  # the worst that is open


def marks_of(
    series: Series, steps: Iterable[tuple[Change, Step]], order: Mapping[Point, int]
) -> Marks:
    """`steps` are the case's part in each change, worst first."""
    marks = Marks(["not measured"] * len(order), [None] * len(order))
    for point, m in series:
        marks.states[order[point]] = _state(m)
    for change, step in reversed([pair for pair in steps if pair[0].is_regression]):
        start, end = order[change.after], order[step.fixed_in] if step.fixed_in else len(order)
        if not step.fixed_in and change.curve.has_dropped(change.kernel, step.after.problem):
            end = order[series[-1][0]] + 1
        marks.findings[start:end] = [change] * len(range(start, end))
    return marks


def _state(m: Measurement) -> str:
    if m.status == "fail":
        return "wrong on purpose" if m.expected_wrong else "wrong"
    if m.lightly_judged:
        return "lightly judged"
    if m.undecided:
        return "undecided"
    return {"pass": "right", "crashed": "failed", "skipped": "not measured"}[m.status]
