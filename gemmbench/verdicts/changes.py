"""What changed at which point of a curve."""

import hashlib
import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gemmbench.model.history import curve_id
from gemmbench.model.point import Point
from gemmbench.verdicts.history import Curve
from gemmbench.verdicts.speed_steps import comparable_times, speed_steps
from gemmbench.verdicts.steps import Found, Step, error_steps, status_steps

# Worst first. The first three are regressions.
KINDS = (
    *("broke", "less accurate", "slower", "perhaps slower"),
    *("turned right", "fixed", "more accurate", "faster"),
)
_REGRESSIONS = KINDS[:3]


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
        return self.kind in ("slower", "perhaps slower", "faster")

    @cached_property
    def is_open(self) -> bool:
        """On a case that is still tracked."""
        return not all(self.curve.has_dropped(self.kernel, problem) for problem in self._unfixed)

    @property
    def last_seen(self) -> Point | None:
        """The last point measured on the shapes that never recovered, if there are any."""
        return max((self.curve.last_point(self.kernel, p) for p in self._unfixed), default=None)

    @property
    def _unfixed(self) -> list[str]:
        return [step.after.problem for step in self.steps if not step.fixed_in]

    @property
    def fixed_in(self) -> Point | None:
        """Where the last of its shapes recovered, if all did that are still tracked."""
        fix = max((step.fixed_in for step in self.steps if step.fixed_in), default=None)
        if self.is_open or fix is None or ((last := self.last_seen) and last >= fix):
            return None
        return fix

    @cached_property
    def largest(self) -> Step:
        return max(self.steps, key=self.size)

    def size(self, step: Step) -> tuple[bool, float]:
        """A wrong answer outweighs a crash, which at least cannot be overlooked."""
        before, after = self.values(step)
        if self.kind == "broke" or not (before and after):
            return step.after.status != "crashed", after or 0
        return True, abs(math.log(after) - math.log(before))

    def values(self, step: Step) -> tuple[float | None, float | None]:
        """Relative errors, or times: as ratios to the control where both have one."""
        if not self.of_speed:
            return step.before.error if step.before else None, step.after.error
        before, after = comparable_times(*step.timed)
        return before.value, after.value

    def finding(self) -> dict[str, Any]:
        curve, (before, after) = self.curve, self.values(self.largest)
        kind = self.kind.removeprefix("perhaps ")  # so that it keeps its id once it is borne out
        name = (curve.machine, curve_id(curve.stack), self.kernel, kind, str(self.after))
        points = {"last_good": self.before, "first_bad": self.after, "fixed_in": self.fixed_in}
        return {
            "id": hashlib.sha256(" ".join(name).encode(errors="replace")).hexdigest()[:12],
            "machine": curve.machine,
            "line": curve.line,
            "kernel": self.kernel,
            "shapes": [list(s) for s in dict.fromkeys(step.after.shape for step in self.steps)],
            "kind": "speed" if self.of_speed else "accuracy",
            **{key: point and str(point) for key, point in points.items()},
            "before": before,
            "after": after,
            "open": self.is_open,
            "reason": self.largest.after.reason,
            **{f"{key}_commit": p and p.commit for key, p in points.items() if self.after.commit},
        }


def changes_of(curve: Curve) -> list[Change]:
    """Worst first. The shapes that changed together make one change."""
    changes = []
    for kernel, problems in curve.kernels.items():
        series = problems.values()
        grouped: dict[tuple[str, Point], list[Found]] = {}
        for one in itertools.chain(
            *map(status_steps, series), *map(error_steps, series), speed_steps(series)
        ):
            grouped.setdefault((one.kind, one.after), []).append(one)
        for (kind, after), found in grouped.items():
            before = max((one.before for one in found if one.before), default=None)
            changes.append(Change(curve, kernel, kind, before, after, [one.step for one in found]))
    return sorted(changes, key=severity)


def severity(change: Change) -> tuple[int, bool, bool, float, Point, str]:
    """By kind, then open before fixed, then the largest first."""
    answered, size = change.size(change.largest)
    closed = not change.is_open
    return KINDS.index(change.kind), not answered, closed, -size, change.after, change.kernel
