"""A curve as kernels by points, and which of those points is safe to pin."""

from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.report import words
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Curve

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
_RANK = {state: rank for rank, state in enumerate(SIGNS)}
_BROKEN, _DEGRADED = ("wrong", "failed"), ("less accurate", "slower")
_LIGHTLY = "It is lightly judged here: some probes or problems have given no verdict."
_MOST_UNFOLDED, _MOST_COLUMNS = 24, 60


class _Mark(NamedTuple):
    state: str
    change: Change | None = None  # the finding that was open at this point
    lightly_judged: bool = False


class Cell(NamedTuple):
    state: str
    figures: str
    detail: str
    change: Change | None


class Column(NamedTuple):
    """One point or, on a long line, a run of them in which no kernel changed state."""

    points: list[Point]
    pinned: bool


class Pin(NamedTuple):
    point: Point
    kernels: int
    broken: list[str]
    degraded: list[str]
    unmeasured: list[str]
    lightly_judged: list[str]


class Grid(NamedTuple):
    columns: list[Column]
    rows: dict[str, list[Cell]]  # the worst kernel first
    left_out: int  # older points, for which there was no room
    pin: Pin  # the newest point with the fewest broken kernels
    flawless: Point | None  # the newest at which every kernel ran and no finding was open


def grid_of(curve: Curve, changes: list[Change]) -> Grid:
    points = curve.points
    order = {point: index for index, point in enumerate(points)}
    marks = {
        kernel: _marks(curve, kernel, [c for c in changes if c.kernel == kernel], order)
        for kernel in curve.kernels_run
    }
    # A kernel that the suite has dropped has no say in which point to pin.
    kept = [k for k in marks if not all(curve.has_dropped(k, p) for p in curve.kernels[k])]
    pins = [_pin(point, {k: marks[k][i] for k in kept or marks}) for i, point in enumerate(points)]
    # A point that was visited for a few kernels only, as a bisection leaves, vouches for little.
    fewest = min(len(pin.unmeasured) for pin in pins)
    full = [p for p in pins if 2 * (p.kernels - len(p.unmeasured)) > p.kernels - fewest] or pins
    pin = min(reversed(full), key=lambda pin: len(pin.broken))
    flawless = [p.point for p in pins if not (p.broken or p.degraded or p.unmeasured)]
    runs = _runs(list(marks.values()), len(points))[-_MOST_COLUMNS:]
    worst_first = sorted(marks, key=lambda k: min(_RANK["right"], *map(_trouble, marks[k])))
    return Grid(
        [Column([points[i] for i in run], order[pin.point] in run) for run in runs],
        {k: [_cell(curve, k, marks[k], run) for run in runs] for k in worst_first},
        runs[0].start,
        pin,
        max(flawless, default=None),
    )


def _trouble(mark: _Mark) -> int:
    return _RANK[mark.state] if mark.change else len(_RANK)


def _state(m: Measurement) -> str:
    if m.status == "fail":
        return "wrong on purpose" if m.expected_wrong else "wrong"
    if m.lightly_judged:
        return "lightly judged"
    return {"pass": "right", "crashed": "failed", "skipped": "not measured"}[m.status]


def _marks(
    curve: Curve, kernel: str, changes: list[Change], order: dict[Point, int]
) -> list[_Mark]:
    states = ["not measured"] * len(order)
    undecided = set()
    for series in curve.kernels[kernel].values():
        for point, m in series:
            index = order[point]
            states[index] = min(states[index], _state(m), key=_RANK.__getitem__)
            if m.undecided:
                undecided.add(index)
    for index in (index for index in undecided if states[index] == "right"):
        states[index] = "lightly judged"
    marks = [_Mark(state, None, state == "lightly judged") for state in states]
    for change in reversed([change for change in changes if change.is_regression]):
        end = order[change.fixed_in] if change.fixed_in else len(order)
        if change.last_seen and not (change.is_open or change.fixed_in):
            end = order[change.last_seen] + 1
        for index in range(order[change.after], end):
            state, light = states[index], states[index] == "lightly judged"
            if change.kind == "broke" and light and change.largest.after.probes != "none":
                marks[index] = _Mark(state, change, light)
            elif change.kind == "broke":
                # Right on other problems says nothing of the one on which it broke.
                marks[index] = _Mark(state if state in _BROKEN else "not measured", change)
            elif state == "right" or light:
                marks[index] = _Mark(change.kind, change, light)
    return marks


def _pin(point: Point, marks: dict[str, _Mark]) -> Pin:
    return Pin(
        point,
        kernels=len(marks),
        broken=[k for k, mark in marks.items() if mark.change and mark.change.kind == "broke"],
        degraded=[k for k, mark in marks.items() if mark.state in _DEGRADED],
        unmeasured=[k for k, mark in marks.items() if mark.state == "not measured"],
        lightly_judged=[k for k, mark in marks.items() if mark.lightly_judged],
    )


def _runs(rows: list[list[_Mark]], count: int) -> list[range]:
    if count <= _MOST_UNFOLDED:
        return [range(index, index + 1) for index in range(count)]
    starts = [0]
    seen: dict[int, tuple[str, int]] = {}
    for index in range(count):
        here = {
            number: (row[index].state, id(row[index].change))
            for number, row in enumerate(rows)
            if row[index].state != "not measured"
        }
        if any(seen.get(number, mark) != mark for number, mark in here.items()):
            starts.append(index)
        seen |= here
    return [range(start, end) for start, end in zip(starts, [*starts[1:], count], strict=True)]


def _cell(curve: Curve, kernel: str, marks: list[_Mark], run: range) -> Cell:
    """A run shows its newest measured point."""
    index = next((i for i in reversed(run) if marks[i].state != "not measured"), run[-1])
    (state, change, light), point = marks[index], curve.points[index]
    cell = words.cell(curve, [], kernel, point)
    if state == "not measured":
        unchecked = "Not run here on the problems on which it broke." if change else ""
        return Cell(state, "", cell.detail or unchecked, change)
    ran = sum(m.status != "skipped" for m in curve.at(kernel, point))
    detail = words.sentence(change) if change else cell.detail
    detail = detail or f"Right on {words.count(ran, 'problem')}."
    return Cell(state, cell.figures, f"{detail} {_LIGHTLY}" if light else detail, change)
