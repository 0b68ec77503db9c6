"""Figures and sentences that the terminal and the site share."""

import re
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from gemmbench.model.measurement import WORST_ERROR, Measurement
from gemmbench.model.point import Point
from gemmbench.verdicts.bit_changes import BitChange
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Curve
from gemmbench.verdicts.steps import Step

_GROUPS_SHOWN = 3
_ALIKE = 0.25  # of a step: its sizes in time and against the control tell one story within this
_LEAST_FACTOR = 1.005  # a smaller one would be printed as 0%
NO_PEER = "† Its control computes something else, so the ratio tracks it and is no speed-up."


def seconds_text(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds / 1e-6:.{_microsecond_places(seconds)}f} µs"


def _microsecond_places(seconds: float) -> int:
    """A step of 2% counts, and under 10 µs one decimal place would double it or hide it."""
    return 2 if seconds < 1e-5 else 1


def case_text(name: str) -> str:
    """A case or a problem for a table, where a list of 128 groups' rows would not fit."""

    def shortened(groups: re.Match[str]) -> str:
        rows = groups[1].split("+")
        return f"x({'+'.join(rows[:_GROUPS_SHOWN])}+…={sum(map(int, rows))})x"

    return re.sub(rf"x\(((?:[0-9]+\+){{{_GROUPS_SHOWN + 2},}}[0-9]+)\)x", shortened, name)


def at_problem(problem: str, others: int = 0, aside: str = "") -> str:
    """Such as "at 8x512x512 (then 5% slower) and 2 more"."""
    named = f"at {case_text(problem)}" + (f" ({aside})" if aside else "")
    return named + (f" and {others} more" if others else "")


def error_text(error: float | None) -> str:
    if error is None:
        return "none"
    if error >= WORST_ERROR:
        return "not finite"
    return (
        f"{error:.3g}" if error == 0 or 0.1 <= error < 100 else f"{error:.1e}".replace("e-0", "e-")
    )


def factor_text(before: float, after: float) -> str:
    factor = max(before / after, after / before)
    return f"{factor:.3g}×" if factor >= 2 else f"{factor - 1:.0%}"


def stack_text(stack: Mapping[str, object]) -> str:
    return ", ".join(
        f"{name} {value}" for name, value in stack.items() if value and name != "variables"
    )


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Sequence[str], most: int = 3) -> str:
    shown = [*names[:most], f"{len(names) - most} more"] if len(names) > most + 1 else names
    return " and ".join(filter(None, (", ".join(shown[:-1]), *shown[-1:])))


class Parts(NamedTuple):
    """A change's sentence, after its kernel's name."""

    claim: str
    figures: str
    fix: str


def sentence(change: Change) -> str:
    claim, figures, fix = sentence_parts(change)
    return f"{change.kernel} {claim}: {figures}. {fix}".rstrip()


def sentence_parts(change: Change) -> Parts:
    step = change.largest
    where = at_problem(step.after.problem, len(change.steps) - 1)
    since = f" than {change.before}" if change.before else ""
    fix = _outcome(change)
    if change.of_speed:
        size, times = speed_parts(change, step)
        state = f"{'may be' if change.is_unclear else 'is'} {size} in {change.after}{since}"
        return Parts(state, f"{times} {where}", fix)
    of_status = change.kind not in ("less accurate", "more accurate")
    errors = errors_text(step.before, step.after, of_status=of_status)
    if change.kind == "broke":
        verb = "crashes" if step.after.status == "crashed" else "is wrong"
        last = f"after {change.before}" if change.before else _first(change)
        figures = f"{errors} {where}" if step.after.error is not None else where
        return Parts(f"{verb} from {change.after} ({last})", figures, fix)
    state = {
        "fixed": f"is fixed in {change.after}",
        "turned right": f"is wrong on purpose, but is right in {change.after}",
    }.get(change.kind, f"is {change.kind} in {change.after}{since}")
    return Parts(state, f"{errors} {where}", fix)


def speed_parts(change: Change, step: Step) -> tuple[str, str]:
    """Such as "13% slower" and "1.15 ms to 1.3 ms". The factor is that of the times as printed.

    The verdict rests on the ratio to the control, so that is given too where it says otherwise.
    """
    way = change.confirmed_kind
    seconds = [statistics.median(m.samples) for m in step.timed]
    if step.settled:
        seconds = [step.settled.old_seconds, step.settled.new_seconds]
    old, new = map(_as_printed, seconds)
    times = f"{seconds_text(old)} to {seconds_text(new)}"
    own = (new / old if way == "slower" else old / new) if old and new else 1
    before, after = change.values(step)
    assert before and after
    judged = max(before / after, after / before)
    if step.settled:
        times += " (side by side)"
    elif all(m.control_samples for m in step.timed) and abs(own - judged) > _ALIKE * (judged - 1):
        controls = (seconds_text(statistics.median(m.control_samples)) for m in step.timed)
        times += f" (its control: {' to '.join(controls)}, so {factor_text(before, after)} {way}"
        times += f" against {step.after.control})"
    return f"{factor_text(old, new)} {way}" if own >= _LEAST_FACTOR else way, times


def speed_text(change: Change, step: Step) -> str:
    return ", ".join(speed_parts(change, step))


def _as_printed(seconds: float) -> float:
    if seconds >= 1e-3:
        return float(f"{seconds:.3g}")
    return round(seconds, 6 + _microsecond_places(seconds))


def errors_text(before: Measurement | None, after: Measurement, *, of_status: bool = True) -> str:
    """With `of_status`, it says when a probe changed the verdict and the error did not."""
    old, new = error_text(before.error if before else None), error_text(after.error)
    if of_status and after.error is not None and old == new:
        return f"a probe shows it, while the relative error stays {new},"
    if of_status and (after.by_probe or (before and before.by_probe and not after.wrong)):
        return f"a probe shows it, while the relative error is {new},"
    return f"relative error {new}" + (f", from {old}," if before and old != "none" else "")


def _first(change: Change) -> str:
    """Why a fault has no last good point."""
    series = change.curve.kernels[change.kernel][change.largest.after.problem]
    if any(m.lightly_judged for point, m in series if point < change.after):
        return "earlier points are lightly judged, and may be wrong too"
    return "the first measured"


def diagnoses(change: Change) -> list[str]:
    """The judge's reason, and then its reason for each fault that took that one's place."""
    later = (f"In {point} the fault is another. {m.reason}" for point, m in change.later_faults)
    return list(filter(None, (change.largest.after.reason, *later)))


def bits_sentence(change: BitChange) -> str:
    where = at_problem(change.problems[0], len(change.problems) - 1)
    return f"{change.kernel} gives other bits in {change.after} than {change.before}, {where}."


def _outcome(change: Change) -> str:
    if change.fixed_in:
        return f"Fixed in {change.fixed_in}."
    if change.is_partly_fixed:
        fixed, left = change.largest, max(change.open_steps, key=change.size)
        size = f"then {speed_parts(change, left)[0]}" if change.of_speed else ""
        return (
            f"Fixed in {fixed.fixed_in} {at_problem(fixed.after.problem)}, "
            f"but not {at_problem(left.after.problem, len(change.open_steps) - 1, size)}."
        )
    if change.is_open or not change.is_regression:
        return ""
    return "No branch has that commit now." if change.curve.abandoned else "No longer tracked."


class Cell(NamedTuple):
    """A kernel at one point, over all its problems."""

    state: str
    figures: str = ""
    detail: str = ""
    lightly_judged: bool = False


def cell(curve: Curve, changes: list[Change], kernel: str, point: Point) -> Cell:
    found = curve.at(kernel, point)
    ran = [m for m in found if m.status != "skipped"]
    if not ran:
        if undecided := [m for m in found if m.undecided]:
            return Cell("not judged", detail=undecided[0].reason)
        return Cell("skipped", detail=found[0].reason) if found else Cell("not measured")
    worst = max(ran, key=lambda m: (not m.as_intended, m.wrong, not m.by_probe, m.error or 0))
    if worst.status == "crashed":
        return Cell("crashed", detail=worst.reason)
    if worst.wrong:
        figures = "(probe)" if worst.by_probe else error_text(worst.error)
        return Cell("expected" if worst.as_intended else "wrong", figures, worst.reason)
    here = [c.kind for c in changes if c.kernel == kernel and c.after == point]
    state = next((kind for kind in here if kind in ("slower", "less accurate")), "right")
    light = any(m.lightly_judged or m.undecided for m in found)
    return Cell(state, f"{error_text(worst.error)} {_mean_ratio(ran)}".strip(), "", light)


def _mean_ratio(measurements: list[Measurement]) -> str:
    ratios = [ratio.value for m in measurements if (ratio := m.ratio)]
    mark = "" if all(m.control_is_peer for m in measurements) else "†"
    return f"{statistics.geometric_mean(ratios):.2f}×{mark}" if ratios else ""
