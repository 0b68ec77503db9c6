"""A model's GEMM time: the time of each case, times its calls."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.verdicts.compare import Row


class Total(NamedTuple):
    seconds: float
    problems: int  # those that were timed, which may be fewer than all


class TotalChange(NamedTuple):
    old_seconds: float
    new_seconds: float
    problems: int


def total_of(measurements: Iterable[Measurement]) -> Total | None:
    """None if no case with calls was timed. A wrong answer's time does not count."""
    times = [m.calls * m.time.value for m in measurements if m.calls and m.time and not m.wrong]
    return Total(sum(times), len(times)) if times else None


def totals_by_kernel(measurements: Sequence[Measurement]) -> dict[str, Total]:
    """The largest first."""
    kernels = dict.fromkeys(m.kernel for m in measurements)
    totals = ((name, total_of(m for m in measurements if m.kernel == name)) for name in kernels)
    return dict(sorted(((k, t) for k, t in totals if t), key=lambda pair: -pair[1].seconds))


def change_of(rows: Iterable[Row]) -> TotalChange | None:
    timed = [(row.new.calls, *row.seconds) for row in rows if row.new.calls and row.seconds]
    old = sum(calls * seconds for calls, seconds, _ in timed)
    new = sum(calls * seconds for calls, _, seconds in timed)
    return TotalChange(old, new, len(timed)) if timed else None


def changes_by_kernel(rows: Sequence[Row]) -> dict[str, TotalChange]:
    """The one that slowed most first."""
    kernels = dict.fromkeys(row.new.kernel for row in rows)
    changes = ((name, change_of(r for r in rows if r.new.kernel == name)) for name in kernels)
    found = [(name, change) for name, change in changes if change]
    return dict(sorted(found, key=lambda pair: pair[1].old_seconds / pair[1].new_seconds))
