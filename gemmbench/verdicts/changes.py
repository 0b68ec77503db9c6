"""What changed at which point of a curve."""

import hashlib
import itertools
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from gemmbench.model.history import curve_id
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.verdicts.history import Curve
from gemmbench.verdicts.speed_steps import speed_steps
from gemmbench.verdicts.steps import ChangeKind, Found, Step, error_steps, status_steps
from gemmbench.verdicts.stored_times import comparable_times

_WORST_FIRST = get_args(ChangeKind)


@dataclass(frozen=True)
class Change:
    curve: Curve
    kernel: str
    kind: ChangeKind
    before: Point | None  # None if the kernel was wrong when first measured
    after: Point
    steps: list[Step]

    @property
    def is_regression(self) -> bool:
        return self.kind in ("broke", "less accurate", "slower")

    @property
    def is_unclear(self) -> bool:
        """A slowdown that could be noise."""
        return self.kind == "perhaps slower"

    @property
    def confirmed_kind(self) -> ChangeKind:
        """What it is if it is borne out."""
        return "slower" if self.is_unclear else self.kind

    @property
    def id(self) -> str:
        """Users store these to accept a finding. It stays when an unclear one is borne out."""
        where = (self.curve.machine, curve_id(self.curve.stack), self.kernel)
        return short_id(*where, self.confirmed_kind, str(self.after))

    @property
    def of_speed(self) -> bool:
        return self.kind in ("slower", "perhaps slower", "faster")

    @property
    def is_open(self) -> bool:
        return bool(self.open_steps)

    @cached_property
    def open_steps(self) -> list[Step]:
        """Those that never recovered, on cases that are still tracked."""
        return [
            step
            for step in self.steps
            if not step.fixed_in and not self.curve.has_dropped(self.kernel, step.after.problem)
        ]

    @property
    def is_partly_fixed(self) -> bool:
        """Its largest step, which stands for it in a report, is fixed, and another is not."""
        return self.is_open and bool(self.largest.fixed_in)

    @property
    def last_seen(self) -> Point | None:
        """The last point measured on the shapes that never recovered, if there are any."""
        unfixed = (step.after.problem for step in self.steps if not step.fixed_in)
        return max((self.curve.last_point(self.kernel, p) for p in unfixed), default=None)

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

    @property
    def later_faults(self) -> list[tuple[Point, Measurement]]:
        """Each other kind of fault that its worst shape shows before the fix, where first seen.

        They are no findings of their own: the probes stop at one fault, which can hide the next.
        """
        step = self.largest
        kinds: dict[str, tuple[Point, Measurement]] = {}
        series = self.curve.kernels[self.kernel][step.after.problem] if self.kind == "broke" else ()
        for point, m in series:
            if point == step.fixed_in:
                break
            if point >= self.after and m.wrong:
                kinds.setdefault(m.fault, (point, m))
        return list(kinds.values())[1:]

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
        return before.value, before.value * step.settled.ratio if step.settled else after.value

    def finding(self) -> dict[str, Any]:
        """Its row of findings.json."""
        before, after = self.values(self.largest)
        settled = self.largest.settled
        row = {
            "id": self.id,
            "machine": self.curve.machine,
            "line": self.curve.line,
            "kernel": self.kernel,
            "shapes": [list(s) for s in dict.fromkeys(step.after.shape for step in self.steps)],
            "kind": "speed" if self.of_speed else "accuracy",
            "last_good": self.before and str(self.before),
            "first_bad": str(self.after),
            "fixed_in": self.fixed_in and str(self.fixed_in),
            "before": before,
            "after": after,
            "open": self.is_open,
            "reason": self.largest.after.reason,
            "side_by_side": settled
            and {
                "ratio": settled.ratio,
                "interval": [settled.low, settled.high],
                "threshold": settled.threshold,
                "runs": list(settled.runs),
            },
        }
        if self.after.commit:
            row["last_good_commit"] = self.before and self.before.commit
            row["first_bad_commit"] = self.after.commit
            row["fixed_in_commit"] = self.fixed_in and self.fixed_in.commit
        return row


def short_id(*parts: str) -> str:
    return hashlib.sha256(" ".join(parts).encode(errors="replace")).hexdigest()[:12]


def changes_of(curve: Curve) -> list[Change]:
    """Worst first. The shapes that changed together make one change."""
    changes = []
    for kernel, problems in curve.kernels.items():
        series = problems.values()
        grouped: dict[tuple[ChangeKind, Point], list[Found]] = {}
        for one in itertools.chain(
            *map(status_steps, series), *map(error_steps, series), speed_steps(series)
        ):
            if one.kind in ("more accurate", "faster") and one.step.after.wrong:
                continue  # a kernel that fails a probe has gained nothing
            grouped.setdefault((one.kind, one.after), []).append(one)
        for (kind, after), found in grouped.items():
            before = max((one.before for one in found if one.before), default=None)
            changes.append(Change(curve, kernel, kind, before, after, [one.step for one in found]))
    return sorted(changes, key=severity)


def severity(change: Change) -> tuple[int, bool, bool, float, Point, str]:
    """By kind, then open before fixed, then the largest first."""
    answered, size = change.size(change.largest)
    closed = not change.is_open
    rank = _WORST_FIRST.index(change.kind)
    return rank, not answered, closed, -size, change.after, change.kernel
