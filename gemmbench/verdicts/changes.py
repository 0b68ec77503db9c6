"""What changed at which point of a curve."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from gemmbench.measure.record import Measurement
from gemmbench.measure.statistics import Estimate
from gemmbench.stacks.lines import Point
from gemmbench.stacks.stack import curve_id
from gemmbench.verdicts.history import Curve, Series

# Worst first. The first three are regressions.
KINDS = ("broke", "less accurate", "slower", "turned right", "fixed", "more accurate", "faster")
_REGRESSIONS = KINDS[:3]
# Two points are timed in different processes, minutes or months apart, and each process has a bias
# of its own that no interval within it can show. A step must clear these as well.
_GPU_STEP, _SHORT_GPU_STEP, _UNCONTROLLED_GPU_STEP, _CPU_STEP = 1.05, 1.10, 1.20, 2.0
_SHORT_SECONDS = 20e-6
_FEWEST_SAMPLES = 2
# Summing in another order moves a float32 error by up to about √(K / block), which is noise.
_ERROR_STEP, _REORDERING_UNIT = 1.5, 2.0**-24


class Step(NamedTuple):
    """One problem's part in a change."""

    before: Measurement | None
    after: Measurement
    fixed_in: Point | None = None


@dataclass(frozen=True)
class Change:
    curve: Curve
    kernel: str
    kind: str
    before: Point | None  # None if the kernel was wrong when first measured
    after: Point
    steps: list[Step]

    @property
    def is_regression(self) -> bool:
        return self.kind in _REGRESSIONS

    @property
    def of_speed(self) -> bool:
        return self.kind in ("slower", "faster")

    @property
    def fixed_in(self) -> Point | None:
        """Where the last of its shapes recovered, if all did."""
        points = [step.fixed_in for step in self.steps if step.fixed_in]
        return max(points) if len(points) == len(self.steps) else None

    @property
    def largest(self) -> Step:
        def size(step: Step) -> float:
            before, after = self.values(step)
            return abs(math.log(after / before)) if before and after else after or 0

        return max(self.steps, key=size)

    def values(self, step: Step) -> tuple[float | None, float | None]:
        """Relative errors, or times: as ratios to the control where both have one."""
        if not self.of_speed:
            return step.before.error if step.before else None, step.after.error
        assert step.before is not None
        before, after = _comparable_times(step.before, step.after)
        return before.value, after.value

    def finding(self) -> dict[str, Any]:
        curve, (before, after) = self.curve, self.values(self.largest)
        name = (curve.machine, curve_id(curve.stack), self.kernel, self.kind, str(self.after))
        return {
            "id": hashlib.sha256(" ".join(name).encode()).hexdigest()[:12],
            "machine": curve.machine,
            "line": curve.line,
            "kernel": self.kernel,
            "shapes": [list(s) for s in dict.fromkeys(step.after.shape for step in self.steps)],
            "kind": "speed" if self.of_speed else "accuracy",
            "last_good": self.before and str(self.before),
            "first_bad": str(self.after),
            "fixed_in": self.fixed_in and str(self.fixed_in),
            "before": before,
            "after": after,
            "reason": self.largest.after.reason,
        }


def changes_of(curve: Curve) -> list[Change]:
    """Worst first. The shapes that changed together make one change."""
    grouped: dict[tuple[str, str, Point], list[tuple[Point | None, Step]]] = {}
    for kernel, problems in curve.kernels.items():
        for series in problems.values():
            ran = [(point, m) for point, m in series if m.status != "skipped"]
            right = [(point, m) for point, m in ran if m.status == "pass"]
            timed = [(point, m) for point, m in right if len(m.samples) >= _FEWEST_SAMPLES]
            for kind, before, after, step in (
                *_status_steps(ran),
                *_steps(right, _less_accurate, "less accurate", "more accurate"),
                *_steps(timed, _slower, "slower", "faster"),
            ):
                grouped.setdefault((kernel, kind, after), []).append((before, step))
    changes = [
        Change(
            *(
                curve,
                kernel,
                kind,
                max((point for point, _ in found if point), default=None),
                after,
            ),
            steps=[step for _, step in found],
        )
        for (kernel, kind, after), found in grouped.items()
    ]
    return sorted(changes, key=severity)


def severity(change: Change) -> tuple[int, bool, Point, str]:
    return KINDS.index(change.kind), change.fixed_in is not None, change.after, change.kernel


_Found = tuple[str, Point | None, Point, Step]


def _status_steps(series: Series) -> Iterator[_Found]:
    for index, (point, now) in enumerate(series):
        before, then = series[index - 1] if index else (None, None)
        if not now.as_intended and (then is None or then.as_intended):
            fixed_in = next((p for p, later in series[index:] if later.as_intended), None)
            yield "broke", before, point, Step(then, now, fixed_in)
        elif now.status == "pass" and now.expected_wrong and (then is None or then.wrong):
            yield "turned right", before, point, Step(then, now)
        elif now.as_intended and then and not then.as_intended:
            yield "fixed", before, point, Step(then, now)


def _steps(
    series: Series, worse: Callable[[Measurement, Measurement], bool], down: str, up: str
) -> Iterator[_Found]:
    for index, ((before, then), (point, now)) in enumerate(itertools.pairwise(series), start=1):
        if worse(then, now):
            # Merely not being provably worse is no fix: it must also be better than the bad point.
            fixes = (p for p, m in series[index:] if not worse(then, m) and worse(m, now))
            yield down, before, point, Step(then, now, next(fixes, None))
        elif worse(now, then):
            yield up, before, point, Step(then, now)


def _less_accurate(good: Measurement, bad: Measurement) -> bool:
    if good.error is None or bad.error is None:
        return False
    return bad.error > _ERROR_STEP * good.error + _REORDERING_UNIT * math.sqrt(bad.shape.k)


def _comparable_times(first: Measurement, second: Measurement) -> tuple[Estimate, Estimate]:
    if first.ratio and second.ratio and first.control == second.control:
        return first.ratio, second.ratio
    assert first.time and second.time
    return first.time, second.time


def _slower(good: Measurement, bad: Measurement) -> bool:
    def clears(fast: Estimate, slow: Estimate, step: float) -> bool:
        return slow.value > step * fast.value and slow.low > fast.high

    assert good.time and bad.time
    if good.timer != bad.timer:
        return False
    times = _comparable_times(good, bad)
    if good.timer == "clock":
        # A CPU's neighbours can slow either one of the pair alone, so both must agree.
        return clears(*times, _CPU_STEP) and clears(good.time, bad.time, _CPU_STEP)
    if times[0] == good.time or good.timer == "events":
        return clears(*times, _UNCONTROLLED_GPU_STEP)
    short = good.time.value < _SHORT_SECONDS
    return clears(*times, _SHORT_GPU_STEP if short else _GPU_STEP)
