"""Which change a search follows, and on which side of it a measurement lies."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gemmbench.model.measurement import Observed
from gemmbench.model.problem import Problem, Shape
from gemmbench.model.statistics import Estimate
from gemmbench.verdicts.accuracy import error_grew
from gemmbench.verdicts.compare import Row
from gemmbench.verdicts.search import Mark
from gemmbench.verdicts.slowdown import Evidence, exactly, inverse, is_slower, quotient

Kind = Literal["broke", "fixed", "slower", "faster"]
OPPOSITE: dict[Kind, Kind] = {
    "broke": "fixed",
    "fixed": "broke",
    "slower": "faster",
    "faster": "slower",
}
_NEARLY_AS_LARGE = 0.8  # of the largest change, in logarithms
_ERRATIC_FAULTS = ("race", "unsteady", "stale", "unwritten", "out-of-bounds", "timed-output")
_CRASH = 100.0  # the size given to a crash, above any change in error
# The ends have already shown that the change counts, so any sure step past halfway does.
_PAST_HALFWAY = Evidence(paired=True, chosen=0.0)


@dataclass(frozen=True)
class Followed:
    row: Row  # of the two ends
    kind: Kind

    @property
    def of_speed(self) -> bool:
        return self.kind in ("slower", "faster")

    @property
    def worse_first(self) -> tuple[Observed, Observed]:
        old, new = self.row.old, self.row.new
        return (new, old) if self.kind in ("broke", "slower") else (old, new)

    @property
    def needs_probes(self) -> bool:
        """Not where they fail at both ends, since then they would hide the change."""
        return not self.worse_first[1].wrong

    @property
    def shows_without_probes(self) -> bool:
        """Whether the case itself tells the ends apart, and does so in every worker."""
        worse = self.worse_first[0]
        return not (worse.by_probe or worse.status == "crashed" or worse.fault in _ERRATIC_FAULTS)

    @property
    def shape(self) -> Shape:
        """Where the change shows. A probe's shape may have another tile than the case's own."""
        worse = self.worse_first[0]
        return Problem.parse(worse.failed_shape).shape if worse.failed_shape else worse.shape

    @property
    def error_limit(self) -> float | None:
        """Halfway between the ends' errors. None if the judge itself fails the worse end."""
        worse, better = self.worse_first
        if worse.wrong or not worse.error:
            return None
        return math.sqrt(worse.error * better.error) if better.error else worse.error / 2

    def mark(self, seen: Observed) -> Mark:
        """For a change in accuracy. Any wrong answer, and any crash, is on the worse side."""
        worse, better = self.worse_first
        if seen.status == "skipped" or (seen.fault == "build" and worse.fault != "build"):
            return "unknown"
        limit = self.error_limit
        drifted = limit is not None and (seen.error or 0) > limit and error_grew(better, seen)
        return "bad" if (seen.wrong or drifted) == (self.kind == "broke") else "good"

    def mark_ratio(self, ratio: Estimate) -> Mark:
        """For a change in speed, from a point's time over the first end's. Unknown if too near."""
        assert self.row.speed.ratio is not None
        over_halfway = quotient(ratio, exactly(math.sqrt(self.row.speed.ratio.value)))
        if is_slower(over_halfway, _PAST_HALFWAY):
            return "bad" if self.kind == "slower" else "good"
        if is_slower(inverse(over_halfway), _PAST_HALFWAY):
            return "good" if self.kind == "slower" else "bad"
        return "unknown"


def changes_in(rows: Sequence[Row]) -> list[Followed]:
    """Accuracy before speed, and the largest first."""
    found = [Followed(row, kind) for row in rows if (kind := _kind(row))]
    found.sort(key=lambda change: (change.of_speed, -_size(change)))
    if not found or found[0].of_speed:
        return found
    # A small shape is quicker to search with, and easier to send upstream.
    first = found[0]
    alike = [
        change
        for change in found
        if (change.kind, change.row.new.kernel) == (first.kind, first.row.new.kernel)
        and _size(change) >= _NEARLY_AS_LARGE * _size(first)
    ]
    smallest = min(alike, key=lambda change: _elements(change.row))
    return [smallest, *(change for change in found if change is not smallest)]


def _kind(row: Row) -> Kind | None:
    old, new = row.old, row.new
    if "skipped" in (old.status, new.status):
        return None
    if old.wrong and new.wrong:
        # One end may fail only a probe, while the other gets the case itself wrong.
        return None if old.by_probe == new.by_probe else "broke" if old.by_probe else "fixed"
    accuracy: dict[str, Kind] = {"worse": "broke", "better": "fixed"}
    speed: dict[str, Kind] = {"worse": "slower", "better": "faster"}
    return accuracy.get(row.accuracy.change) or speed.get(row.speed.change)


def _size(change: Followed) -> float:
    worse, better = change.worse_first
    if change.of_speed and change.row.speed.ratio:
        return abs(math.log(change.row.speed.ratio.value))
    if worse.error is None:
        return _CRASH
    return worse.wrong + max(0, math.log((worse.error or 1e-30) / (better.error or 1e-30)))


def _elements(row: Row) -> int:
    m, n, k = row.new.shape
    return (m + n) * k + m * n
