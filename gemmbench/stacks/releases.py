"""The releases that a results folder knows of. It is only ever added to."""

import datetime
import json
from pathlib import Path

import msgspec

from gemmbench.model.point import Point
from gemmbench.stacks import index, lines
from gemmbench.stacks.lines import Span, parse_point
from gemmbench.stacks.stack import installed_point
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.support.files import locked, read_lines, write_text
from gemmbench.support.progress import say

_FORMAT = 1


class _Row(msgspec.Struct):
    """Of releases.jsonl. A later format may add keys, and is still read for these."""

    point: str
    date: datetime.date


class Releases:
    def __init__(self, results: Path) -> None:
        self._path = results / "releases.jsonl"
        self._refreshed: set[str] = set()
        self.dates = self._read()

    def on(self, line: str) -> list[Point]:
        return sorted(point for point in self.dates if point.line == line)

    def resolve(self, text: str, *, refresh: bool) -> list[Point]:
        """The points of a release, a range, a line, or several of those joined by commas."""
        points: set[Point] = set()
        for span in map(Span.parse, text.split(",")):
            # One release that is already known has nothing to learn from the index.
            if refresh and not (span.first == span.last and span.first in self.dates):
                self.refresh(span.line)
            for end in (span.first, span.last):
                if end and end not in self.dates:
                    raise UsageError(self._unknown(end))
            points.update(point for point in self.dates if point in span)
        return sorted(points)

    def refresh(self, line: str) -> None:
        """Adds what the index lists, what the cache holds, and what is installed."""
        if line in self._refreshed:
            return
        self._refreshed.add(line)
        at_hand = [*index.cached_wheels(line), installed_point(line)]
        found: dict[Point, str | None] = {point: None for point in at_hand if point}
        try:
            found |= index.listed_releases(line)
        except Unavailable as reason:
            say(f"Going by the {line} releases already known, since the index is silent: {reason}")
        oldest = parse_point(f"{line}-{lines.get(line).oldest}")
        self.add({point: date for point, date in found.items() if point >= oldest})

    def add(self, found: dict[Point, str | None]) -> None:
        """A release with no date gets the day on which it was first seen."""
        if found.keys() <= self.dates.keys():
            return
        today = datetime.date.today().isoformat()
        with locked(self._path.parent):
            known = self._read()
            rows = [
                json.dumps({"format": _FORMAT, "point": str(point), "date": found[point] or today})
                for point in sorted(found.keys() - known.keys())
            ]
            write_text(self._path, "\n".join([*read_lines(self._path), *rows]) + "\n")
        self.dates = self._read()

    def _read(self) -> dict[Point, datetime.date]:
        dates: dict[Point, datetime.date] = {}
        for text in read_lines(self._path):
            try:
                row = msgspec.json.decode(text, type=_Row)
                dates.setdefault(parse_point(row.point), row.date)
            except (msgspec.DecodeError, UnicodeError, UsageError):
                continue  # the next refresh adds the release again
        return dates

    def _unknown(self, point: Point) -> str:
        if known := self.on(point.line):
            return f"{point} is not a known release. {index.nearest(point, known)}"
        return f"No {point.line} release is known, and the package index lists none."
