"""What a search found, for the terminal and as JSON."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gemmbench.model.point import Point
from gemmbench.report import comparison, terminal
from gemmbench.report.comparison import Comparison
from gemmbench.support.progress import plain
from gemmbench.verdicts.compare import Row
from gemmbench.verdicts.followed import Kind
from gemmbench.worker.client import Options

_MOST_LISTED = 20


class Boundary(NamedTuple):
    """Where the change lies. The ends are neighbours, unless some points could not tell."""

    before: Point
    after: Point
    hidden: list[Point]  # those between the two
    # Each submodule that was entered, outermost first, with the pair of commits that moved it.
    through: list[tuple[str, Point, Point]]


@dataclass(frozen=True)
class Bisection:
    kind: Kind
    boundary: Boundary
    closing: Comparison  # of the boundary's two ends
    confirmed: bool  # the closing comparison showed the change too
    flaky: bool
    tried: dict[str, str]  # what was seen at each point, by hash
    files: list[str]  # that the culprit changes
    options: Options  # with which every point was measured

    @property
    def found(self) -> bool:
        return self.confirmed and not self.boundary.hidden

    @property
    def kernel(self) -> str:
        return self.closing.rows[0].new.kernel

    @property
    def headline(self) -> str:
        before, after = self.boundary.before, self.boundary.after
        verb = {"broke": "broke", "fixed": "was fixed"}.get(self.kind, f"got {self.kind}")
        what = f"{self.kernel} {verb}"
        if not self.confirmed:
            spread = "The change may be spread over several points, or be noise."
            return f"No culprit: the search ended at {before} and {after}, which agree. {spread}"
        if hidden := len(self.boundary.hidden):
            return (
                f"{what} after {before} and by {after}. The {hidden} between could not be measured."
            )
        return f"{what} in {after}, after {before}."

    @property
    def details(self) -> list[str]:
        boundary = self.boundary
        lines = comparison.sentences(self.closing.rows) if self.confirmed else []
        lines += ["The fault comes and goes, so points were measured several times."] * self.flaky
        lines += [f"It came in when {new} moved {path}." for path, _, new in boundary.through]
        lines += [
            f"Not measured: {p}: {self.tried[p.hash]}" for p in boundary.hidden[:_MOST_LISTED]
        ]
        if boundary.after.commit and self.found:
            rest = len(self.files) - _MOST_LISTED
            lines.append(f"Commit {boundary.after.commit}: {boundary.after.subject}")
            lines.append(
                f"It changes {', '.join(self.files[:_MOST_LISTED]) or 'no file'}"
                + f" and {rest} more" * (rest > 0)
            )
        return lines + comparison.caveats(self.closing.rows)


class NoSearch(NamedTuple):
    """The two ends gave no change to follow."""

    reason: str
    steps: int  # the points that were tried


def opening(row: Row, changes: int) -> str:
    which = f", which changed most of {changes}" * (changes > 1)
    return plain(f"Following {row.new.kernel}/{row.new.problem}{which}. {comparison.sentence(row)}")


def why_ends_agree(ends: Comparison, track_arguments: Sequence[str]) -> str:
    verdict, reason = ends.verdict
    if any(row.untouched for row in ends.rows) and not any(row.counts for row in ends.rows):
        hint = (
            "The kernels file is read as it is now, and only what it imports comes from each point."
        )
        return f"The ends agree: {reason}. {hint} For the whole history, use gemmbench track."
    if not any(row.counts for row in ends.rows):
        skips = (seen.reason for row in ends.rows for seen in (row.new, row.old))
        return f"No case ran on both ends: {next(filter(None, skips), 'none was chosen')}."
    doubt = f", as far as can be told: {reason}" if verdict != "safe" else ""
    if wrong := {row.new.kernel for row in ends.rows if row.old.wrong and not row.new.as_intended}:
        doubt = f", and both are wrong in {terminal.names(sorted(wrong))}"
    return (
        f"The ends agree{doubt}. A fault can come and go between them, "
        f"which this would show: gemmbench track {shlex.join(track_arguments)}"
        + "".join(f"\n{line}" for line in comparison.caveats(ends.rows))
    )


def for_terminal(result: Bisection | NoSearch) -> str:
    if isinstance(result, NoSearch):
        return plain(result.reason)
    return plain("\n".join(map(terminal.paragraph, [result.headline, *result.details])))


def as_json(result: Bisection | NoSearch) -> dict[str, Any]:
    if isinstance(result, NoSearch):
        return {
            "schema": 1,
            "found": False,
            "change": None,
            "before": None,
            "after": None,
            "steps": result.steps,
            "reason": result.reason,
        }
    boundary, row = result.boundary, comparison.row_json(result.closing.rows[0])
    return {
        "schema": 1,
        "found": result.found,
        "change": result.kind,
        "reason": result.headline,
        "before": boundary.before.full_name if result.confirmed else None,
        "after": boundary.after.full_name if result.confirmed else None,
        "steps": len(result.tried),
        "kernel": row["kernel"],
        "shape": row["shape"],
        "problem": row["problem"],
        "subject": boundary.after.subject if result.found else "",
        "files": result.files if result.found else [],
        "not_measured": [point.full_name for point in boundary.hidden],
        "submodules": [
            {"path": path, "before": old.full_name, "after": new.full_name}
            for path, old, new in boundary.through
        ],
        "flaky": result.flaky,
        "comparison": row,
    }
