"""Findings that share a point and, as far as the measurements tell, a cause."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from gemmbench.report import words
from gemmbench.report.site import evidence
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.code_changes import is_identical
from gemmbench.verdicts.stored_times import is_mostly_the_controls

# The first of these to differ is taken as the cause of a slowdown.
_LAUNCH_CAUSES = {
    ("grid", "block"): "Each is launched on another grid.",
    ("registers", "shared_bytes"): "Each now uses another amount of registers or shared memory.",
    ("name",): "Each launches another GPU kernel.",
}


class Group(NamedTuple):
    changes: list[Change]  # worst first
    cause: str

    @property
    def claim(self) -> str:
        """After a count of kernels."""
        first = self.changes[0]
        if first.kind == "broke":
            verb = "crash" if evidence.state_of(first) == "failed" else "are wrong"
            return f"{verb} from {first.after}"
        if not first.of_speed:
            return f"are {first.kind} in {first.after}"
        most = words.speed_parts(first, first.largest)[0]
        size = f"up to {most}" if most != first.confirmed_kind else most
        return f"{'may be' if first.is_unclear else 'are'} {size} in {first.after}"


def groups_of(changes: Iterable[Change]) -> list[Group]:
    """In the order of each one's first change. Those that were fixed apart had causes apart."""
    groups: dict[object, Group] = {}
    for change in changes:
        cause = _cause(change)
        # A diagnosis quotes figures and shapes, which differ between kernels with one fault.
        wording = re.sub(r"[-+]?\b\d[\w.,+()×-]*", "", cause)
        outcome = change.fixed_in, change.is_open, change.is_partly_fixed
        key = id(change.curve), change.after, evidence.state_of(change), wording, outcome
        groups.setdefault(key, Group([], cause)).changes.append(change)
    return list(groups.values())


def _cause(change: Change) -> str:
    before, after = change.largest.before, change.largest.after
    if change.kind == "broke" or before is None:
        return after.reason.partition("\n")[0]
    if not change.of_speed:
        if before.bits and after.bits and after.bits < before.bits:
            return "Each keeps fewer bits of its inputs."
        return "Each rounds its inputs another way." if before.rounding != after.rounding else ""
    if not change.largest.settled and is_mostly_the_controls(*change.largest.timed):
        return "In each, it is mostly the control that moved."
    if is_identical(before.code, after.code):
        return "Each launches the same machine code as before."
    if not (before.launches and after.launches):
        return ""
    spilled = [sum(one.get("spill_bytes") or 0 for one in m.launches) for m in (before, after)]
    if spilled[1] > spilled[0]:
        return "Each spills more registers."
    for keys, cause in _LAUNCH_CAUSES.items():
        old, new = ([[*map(one.get, keys)] for one in m.launches] for m in (before, after))
        if old != new:
            return cause
    return "Each has the same launch, registers and shared memory as before."
