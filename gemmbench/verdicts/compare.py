"""The verdict of `gemmbench compare`."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from gemmbench.model.measurement import Observed
from gemmbench.verdicts.accuracy import Accuracy, accuracy_of
from gemmbench.verdicts.changes import short_id
from gemmbench.verdicts.code_changes import code_changes, launch_changes
from gemmbench.verdicts.speed import Run, Speed, SpeedThreshold, is_open, speed_of

Verdict = Literal["safe", "regressed", "inconclusive"]
_RESOURCES = {
    "spill_bytes": "spilled bytes",
    "registers": "registers",
    "shared_bytes": "shared memory",
}


@dataclass(frozen=True)
class Row:
    old: Observed
    new: Observed
    accuracy: Accuracy
    speed: Speed
    runs: Sequence[Run]
    untouched: bool  # it never used what differs between the stacks
    unfinished: bool = False  # an interrupt came before it was judged, or before it was timed fully

    @property
    def id(self) -> str:
        """The same for a case on any machine and any two stacks."""
        return short_id(self.new.kernel, self.new.problem)

    @property
    def regressed(self) -> bool:
        return "worse" in (self.accuracy.change, self.speed.change)

    @property
    def changed(self) -> bool:
        """For better or worse, and confirmed."""
        return self.regressed or "better" in (self.accuracy.change, self.speed.change)

    @property
    def lost(self) -> bool:
        """It ran before, and the new stack declines it."""
        return self.new.status == "skipped" != self.old.status and not self.new.undecided

    @property
    def undecided(self) -> bool:
        return self.old.undecided or self.new.undecided

    @property
    def why_undecided(self) -> str:
        """Empty if both sides were judged."""
        if self.old.undecided and not self.new.undecided:
            return f"on the old stack, {self.old.reason}"
        return self.new.reason if self.new.undecided else ""

    @property
    def in_doubt(self) -> bool:
        return self.lost or self.undecided or "unclear" in (self.accuracy.change, self.speed.change)

    @property
    def counts(self) -> bool:
        return self.accuracy.change != "skipped" and not self.untouched

    @property
    def seconds(self) -> tuple[float, float] | None:
        """The new time is the old one by the ratio, so that the three agree."""
        if not self.speed.ratio:
            return None
        old = sorted(run.old_seconds for run in self.runs)[len(self.runs) // 2]
        return old, old * self.speed.ratio.value

    @property
    def moved(self) -> float:
        """The seconds by which it moves a model's total."""
        old, new = self.seconds or (0, 0)
        return self.new.calls * (new - old)

    @property
    def notes(self) -> list[str]:
        """What changed along with the verdict."""
        return list(_what_changed(self.old, self.new, self.accuracy))


def can_be_timed(old: Observed, new: Observed) -> bool:
    """Both are right, or both are wrong on purpose. A wrong time is no baseline for a right one."""
    return old.as_intended and new.as_intended and old.status == new.status


def row_of(
    old: Observed,
    new: Observed,
    runs: Sequence[Run],
    speed_threshold: SpeedThreshold,
    changed: Collection[str] | None,
) -> Row:
    """`changed` names the libraries and folders that differ, or is None if any kernel may care."""
    accuracy = accuracy_of(old, new)
    if runs and can_be_timed(old, new):
        speed = speed_of(runs, speed_threshold)
    else:
        wrong = old.wrong or new.wrong
        speed = Speed("skipped", reason="a wrong answer is not timed" if wrong else "")
    untouched = (
        changed is not None
        and old.used is not None
        and new.used is not None
        and not {*old.used, *new.used} & set(changed)
        and (old.digest, old.launches) == (new.digest, new.launches)
    )
    if untouched and accuracy.change == "same" and speed.change != "worse":
        reason = "it never used what differs between the stacks"
        return Row(old, new, Accuracy("skipped", reason), Speed("skipped"), runs, untouched=True)
    return Row(old, new, accuracy, speed, runs, untouched=False)


def row_so_far(
    old: Observed,
    new: Observed,
    runs: Sequence[Run],
    speed_threshold: SpeedThreshold,
    changed: Collection[str] | None,
) -> Row:
    """As `row_of`, after an interrupt. What is confirmed stands, and nothing else is cleared."""
    row = row_of(old, new, runs, speed_threshold, changed)
    if not new.measured_at:  # the case itself was not judged, though its kernel may fail a probe
        reason = "interrupted before it was judged"
        accuracy = row.accuracy if new.wrong else Accuracy("skipped", reason)
        return replace(row, accuracy=accuracy, unfinished=True)
    if not can_be_timed(old, new) or (runs and not is_open(runs, speed_threshold)):
        return row
    speed = Speed("skipped", reason="interrupted before it was timed")
    if runs and not row.untouched:
        reason = "interrupted before fresh workers could confirm it"
        speed = row.speed._replace(change="unclear", reason=reason)
    return replace(row, speed=speed, unfinished=True)


def worst_first(row: Row) -> tuple[int, float, str, str]:
    """In a model, a gain ranks with a loss, and both by how far they move its total."""
    ranks = (
        row.accuracy.change == "worse" and row.new.wrong,
        row.accuracy.change == "worse",
        row.speed.change == "worse" or (row.speed.change == "better" and bool(row.new.calls)),
        row.new.wrong and not row.new.as_intended,
        row.in_doubt,
        "better" in (row.accuracy.change, row.speed.change),
        row.counts,
        True,
    )
    rank = ranks.index(True)
    if rank < 2:
        size = (row.new.error or math.inf) / (row.old.error or 1e-30)
    elif row.new.calls:
        size = abs(row.moved)
    else:
        size = abs(math.log(row.speed.ratio.value)) if row.speed.ratio else 0
    return rank, -size, row.new.kernel, row.new.problem


def verdict_of(rows: Sequence[Row]) -> tuple[Verdict, str]:
    regressed = sum(row.regressed for row in rows)
    if unfinished := sum(row.unfinished for row in rows):
        reason = f"interrupted with {unfinished} of {_cases(len(rows))} unfinished"
        return "inconclusive", reason + f", and {_cases(regressed)} already worse" * bool(regressed)
    if regressed:
        return "regressed", f"{_cases(regressed)} got worse"
    if wrong := sum(row.accuracy.change == "unclear" for row in rows):
        return "inconclusive", f"{_cases(wrong)} wrong on the new stack, and not right on the old"
    if undecided := sum(row.undecided for row in rows):
        return "inconclusive", f"{_cases(undecided)} could not be judged"
    if lost := sum(row.lost for row in rows):
        return "inconclusive", f"{_cases(lost)} ran only on the old stack"
    if unclear := sum(row.in_doubt for row in rows):
        return "inconclusive", f"{_cases(unclear)} could not be timed well enough"
    if counted := sum(row.counts for row in rows):
        return "safe", f"{_cases(counted)} compared, and none got worse"
    if any(row.untouched for row in rows):
        return "inconclusive", "no kernel used what differs between the stacks"
    return "inconclusive", "no case ran on both stacks"


def _cases(count: int) -> str:
    return f"{count} case{'s' * (count != 1)}"


def _what_changed(old: Observed, new: Observed, accuracy: Accuracy) -> Iterator[str]:
    if old.bits and new.bits and (old.bits, old.rounding) != (new.bits, new.rounding):
        before, after = (f"{side.bits} {side.rounding}".strip() for side in (old, new))
        yield f"effective bits went from {before} to {after}"
    for name in sorted(old.tuned.keys() & new.tuned.keys()):
        if old.tuned[name] != new.tuned[name]:
            yield f"{name} is autotuned to ({new.tuned[name]}), from ({old.tuned[name]})"
    if old.code and new.code:
        yield from code_changes(old.code, new.code)
    elif old.launches and new.launches:
        yield from _launch_changes(old, new)
    if accuracy.change == "same" and old.digest and new.digest and old.digest != new.digest:
        yield "its output changed in its bits, and is as accurate"


def _launch_changes(old: Observed, new: Observed) -> Iterator[str]:
    if renamed := launch_changes(*([k["name"] for k in side.launches] for side in (old, new))):
        yield from renamed
        return
    for key, title in _RESOURCES.items():
        first, second = (max(k[key] for k in side.launches) for side in (old, new))
        if first != second:
            yield f"{title} went from {first} to {second}"
