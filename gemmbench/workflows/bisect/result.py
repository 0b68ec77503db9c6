"""What a search found."""

from dataclasses import dataclass
from typing import Any

from gemmbench.model.point import Point
from gemmbench.report import comparison
from gemmbench.verdicts.followed import Kind
from gemmbench.workflows.bisect.walk import Boundary
from gemmbench.workflows.comparing import Comparison

_FILES_LISTED = 20


@dataclass(frozen=True)
class Result:
    kind: Kind
    boundary: Boundary
    closing: Comparison  # of the boundary's two ends
    confirmed: bool
    flaky: bool
    tried: dict[str, str]

    @property
    def found(self) -> bool:
        return self.confirmed and not self.boundary.hidden

    @property
    def files(self) -> list[str]:
        repository, ends = self.boundary.route.repository, self.boundary
        return repository.changed_files(ends.before, ends.after) if repository else []

    @property
    def headline(self) -> str:
        before, after = self.boundary.before, self.boundary.after
        verb = {"broke": "broke", "fixed": "was fixed"}.get(self.kind, f"got {self.kind}")
        what = f"{self.closing.rows[0].new.kernel} {verb}"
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
        boundary, files = self.boundary, self.files
        lines = comparison.sentences(self.closing.rows) if self.confirmed else []
        lines += ["The fault comes and goes, so points were measured several times."] * self.flaky
        lines += [f"It came in when {new} moved {path}." for path, _, new in boundary.through]
        lines += [
            f"Not measured: {p}: {self.tried[p.hash]}" for p in boundary.hidden[:_FILES_LISTED]
        ]
        if boundary.after.commit and self.found:
            rest = len(files) - _FILES_LISTED
            lines.append(f"Commit {boundary.after.commit}: {boundary.after.subject}")
            lines.append(
                f"It changes {', '.join(files[:_FILES_LISTED]) or 'no file'}"
                + f" and {rest} more" * (rest > 0)
            )
        return lines

    def as_json(self) -> dict[str, Any]:
        boundary, row = self.boundary, comparison.row_json(self.closing.rows[0])
        before, after = (
            _name(p) if self.confirmed else None for p in (boundary.before, boundary.after)
        )
        return {
            **{"schema": 1, "found": self.found, "change": self.kind, "reason": self.headline},
            **{"before": before, "after": after, "steps": len(self.tried)},
            **{key: row[key] for key in ("kernel", "shape", "problem")},
            "subject": boundary.after.subject if self.found else "",
            "files": self.files if self.found else [],
            "not_measured": list(map(_name, boundary.hidden)),
            "submodules": [
                {"path": path, "before": _name(old), "after": _name(new)}
                for path, old, new in boundary.through
            ],
            **{"flaky": self.flaky, "comparison": row},
        }


def _name(point: Point) -> str:
    return point.commit or str(point)
