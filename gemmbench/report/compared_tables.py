"""A comparison's two tables: a line for each kernel, and a line for each case."""

import statistics
from collections import Counter
from collections.abc import Collection, Sequence

from gemmbench.report import words
from gemmbench.verdicts.compare import Row

_KERNEL_HEADER = ("kernel", "cases", "accuracy", "speed", "new/old", "slowest case")
_CASE_HEADER = ("kernel", "problem", "accuracy", "error", "speed", "time", "new/old", "interval")
_MODEL_HEADER = ("calls", "moves the total")
_WORST_FIRST = ("WORSE", "WRONG", "not judged", "lost", "unclear", "accepted", "better")


def kernel_table(rows: Sequence[Row], accepted: Collection[str]) -> list[Sequence[str]]:
    """The kernels that ran, in the order of their worst cases, and then the total."""
    by_kernel: dict[str, list[Row]] = {}
    for row in rows:
        if row.counts or row.in_doubt:
            by_kernel.setdefault(row.new.kernel, []).append(row)
    if not by_kernel:
        return []
    lines = [_summary(kernel, own, accepted) for kernel, own in by_kernel.items()]
    total = _summary("total", [row for own in by_kernel.values() for row in own], accepted)
    return [_KERNEL_HEADER, *lines, [*total[:-1], ""]]


def case_table(rows: Sequence[Row], accepted: Collection[str]) -> list[Sequence[str]]:
    ran, in_a_model = [row for row in rows if row.counts], any(row.new.calls for row in rows)
    lines = [
        [*_cells(row, accepted), *[f"{row.new.calls:,}", _signed(row.moved)] * in_a_model, row.id]
        for row in ran
    ]
    return [(*_CASE_HEADER, *_MODEL_HEADER * in_a_model, "id"), *lines] if ran else []


def _summary(name: str, rows: Sequence[Row], accepted: Collection[str]) -> list[str]:
    accuracy, speed = zip(*(_changes(row, accepted) for row in rows), strict=True)
    cells = [name, str(len(rows)), _tally(accuracy), _tally(speed)]
    if not (timed := [(row.speed.ratio.value, row) for row in rows if row.speed.ratio]):
        return [*cells, "", ""]
    largest, slowest = max(timed, key=lambda pair: pair[0])
    where = f"{largest:.3f} at {words.case_text(slowest.new.problem)}"
    return [*cells, f"{_mean_ratio(timed):.3f}", where]


def _mean_ratio(timed: Sequence[tuple[float, Row]]) -> float:
    """Of a model's total times, so that the table agrees with it. Else the geometric mean."""
    weights = [row.new.calls * row.seconds[0] if row.seconds else 0 for _, row in timed]
    if not all(weights):
        return statistics.geometric_mean(ratio for ratio, _ in timed)
    return sum(w * ratio for w, (ratio, _) in zip(weights, timed, strict=True)) / sum(weights)


def _tally(changes: Sequence[str]) -> str:
    counts = Counter(changes)
    listed = [f"{counts[change]} {change}" for change in _WORST_FIRST if counts[change]]
    return ", ".join(listed) or ("same" if counts["same"] else "not timed")


def _changes(row: Row, accepted: Collection[str]) -> tuple[str, str]:
    """In accuracy, and in speed. Capitals mark what fails a gate."""
    accuracy = {"unclear": "WRONG", "worse": "WORSE"}.get(row.accuracy.change, row.accuracy.change)
    if accuracy == "skipped" and row.in_doubt:
        accuracy = "lost" if row.lost else "not judged"
    speed = "WORSE" if row.speed.change == "worse" else row.speed.change
    if row.id not in accepted:
        return accuracy, speed
    if accuracy in ("WORSE", "WRONG", "lost"):
        return "accepted", "accepted" if speed == "WORSE" else speed
    return accuracy, "accepted"


def _signed(seconds: float) -> str:
    return f"{'+' if seconds > 0 else '-'}{words.seconds_text(abs(seconds))}" if seconds else ""


def _cells(row: Row, accepted: Collection[str]) -> list[str]:
    ratio, seconds = row.speed.ratio, row.seconds
    errors = (
        "crashed" if m.status == "crashed" else words.error_text(m.error)
        for m in (row.old, row.new)
    )
    accuracy, speed = _changes(row, accepted)
    return [
        row.new.kernel,
        words.case_text(row.new.problem),
        accuracy,
        " → ".join(dict.fromkeys(errors)),
        speed,
        " → ".join(map(words.seconds_text, seconds)) if seconds else "",
        f"{ratio.value:.3f}" if ratio else "",
        f"{ratio.low:.3f}–{ratio.high:.3f}" if ratio else "",
    ]
