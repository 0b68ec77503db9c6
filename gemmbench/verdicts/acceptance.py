"""A deliberate change in one case, and whether a comparison's row stays within it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.verdicts.accuracy import Accuracy
from gemmbench.verdicts.alarms import has_grown
from gemmbench.verdicts.compare import Row, Verdict, verdict_of
from gemmbench.verdicts.slowdown import Evidence, exactly, is_slower, quotient
from gemmbench.verdicts.speed import Speed

# What two stacks differ in, such as a library or a line of commits, with its old and new value.
Between = dict[str, tuple[str, str]]
_LOST = "skipped"  # the fault of a case that the new stack declines


@dataclass(frozen=True)
class Acceptance:
    id: str  # of the case
    case: str = ""  # its name, for whoever reads the file
    slower: float | None = None  # new time over old
    error: float | None = None  # relative, on the new stack
    fault: str = ""
    between: Between = field(default_factory=dict)
    why: str = ""


class Ruling(NamedTuple):
    """On a row that would fail the gate, and whose case has an acceptance."""

    why: str
    excess: str = ""  # how the row goes beyond what was accepted


def fault_of(m: Measurement) -> str:
    """Empty if it is as intended."""
    if m.status == "skipped":
        return _LOST
    return "" if m.as_intended else "crashed" if m.status == "crashed" else m.fault or "wrong"


def acceptance_of(row: Row, between: Between) -> Acceptance | None:
    """What would let the row through. None if it passes, or is only in doubt."""
    slower, inaccurate = row.speed.change == "worse", _is_inaccurate(row)
    if row.unfinished or not (slower or inaccurate):
        return None
    # The slowest run, so that the same change measured again is not taken for a larger one.
    ratio = max(run.ratio.value for run in row.runs) if slower else None
    error = row.new.error if inaccurate else None
    return Acceptance(
        row.id,
        f"{row.new.kernel}/{row.new.problem}",
        slower=ratio and math.ceil(ratio * 1000) / 1000,
        error=error and float(f"{error:.3g}"),
        fault=fault_of(row.new) if inaccurate else "",
        between=between,
    )


def rulings_on(
    rows: Sequence[Row], crossed: Sequence[Acceptance], every: Sequence[Acceptance]
) -> dict[str, Ruling]:
    """By id. `crossed` are those of `every` whose change lies between the two stacks.

    Only they excuse a case that got worse. A fault that was accepted earlier is on both sides
    from then on, and that must not leave each later comparison inconclusive.
    """
    rulings = {}
    for row in rows:
        given = every if row.accuracy.change == "unclear" else crossed
        if not (own := [one for one in given if one.id == row.id]) or row.unfinished:
            continue
        if row.regressed or _is_inaccurate(row) or _is_unclear_within(row, own):
            excess = accuracy_excess(own, row.new) if _is_inaccurate(row) else ""
            rulings[row.id] = Ruling(reasons_for(own), excess or _speed_excess(own, row))
    return rulings


def reasons_for(acceptances: Sequence[Acceptance]) -> str:
    return "; ".join(dict.fromkeys(one.why for one in acceptances))


def accuracy_excess(acceptances: Sequence[Acceptance], new: Measurement) -> str:
    errors = [one.error for one in acceptances if one.error is not None]
    faults = {one.fault for one in acceptances if one.fault}
    if not (errors or faults):
        return "only a slowdown was accepted"
    if (fault := fault_of(new)) and fault not in faults:
        return f"its fault ({fault}) is not one that was accepted"
    if new.error is not None and has_grown(max(errors, default=0), new):
        return (
            f"its relative error is {new.error:.2g}, and {max(errors, default=0):.2g} was accepted"
        )
    return ""


def accepted_slowdown(acceptances: Sequence[Acceptance]) -> float | None:
    """Changes that follow one another multiply. Of two with one start, the larger holds both."""
    by_start: dict[object, float] = {}
    for one in acceptances:
        if one.slower:
            start = tuple((name, old) for name, (old, _) in one.between.items())
            by_start[start] = max(one.slower, by_start.get(start, 1))
    return math.prod(by_start.values()) if by_start else None


def verdict_with(rows: Sequence[Row], rulings: Mapping[str, Ruling]) -> tuple[Verdict, str]:
    accepted = {name for name, ruling in rulings.items() if not ruling.excess}
    verdict, reason = verdict_of([_as_same(row) if row.id in accepted else row for row in rows])
    return verdict, reason + f", apart from {len(accepted)} accepted" * bool(accepted)


def _as_same(row: Row) -> Row:
    # An accepted loss of accuracy says nothing of speed, so a doubt about that stays.
    doubt = row.speed.change == "unclear" and _is_inaccurate(row)
    speed = row.speed if doubt else Speed("same")
    return replace(row, new=row.old, accuracy=Accuracy("same"), speed=speed)


def _is_inaccurate(row: Row) -> bool:
    return row.lost or row.accuracy.change in ("worse", "unclear")


def _is_unclear_within(row: Row, acceptances: Sequence[Acceptance]) -> bool:
    """It may or may not be slower, but is surely no slower than was accepted."""
    allowed, (change, ratio, threshold, _) = accepted_slowdown(acceptances), row.speed[:4]
    if not (change == "unclear" and allowed and ratio) or any(run.crowded for run in row.runs):
        return False
    return ratio.high <= allowed * (1 + (threshold or 0))


def _speed_excess(acceptances: Sequence[Acceptance], row: Row) -> str:
    if row.speed.change != "worse" or not (ratio := row.speed.ratio):
        return ""
    if (allowed := accepted_slowdown(acceptances)) is None:
        return "no slowdown was accepted"
    evidence = Evidence(paired=True, chosen=row.speed.threshold)
    if is_slower(quotient(ratio, exactly(allowed)), evidence):
        return f"it takes {ratio.value:.3g}× the time, and {allowed:.3g}× was accepted"
    return ""
