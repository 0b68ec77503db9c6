"""The releases that a results folder knows of. It is only ever added to."""

import datetime
import json
from pathlib import Path

import msgspec

from gemmbench.model.point import Point
from gemmbench.stacks import index, install, lines, tags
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
    yanked: str | None = None  # the reason, which may be empty. A release's last row decides


class Releases:
    def __init__(self, results: Path) -> None:
        self._path = results / "releases.jsonl"
        self._refreshed: set[str] = set()
        self.dates: dict[Point, datetime.date] = {}
        self.yanked: dict[Point, str] = {}
        self.cloned: set[str] = set()  # the lines whose tags come from the user's own clone
        self._without_tags: dict[str, str] = {}  # by line, why its tags could not be listed
        self._read()

    def on(self, line: str) -> list[Point]:
        return sorted(point for point in self.dates if point.line == line)

    def newest(self, line: str) -> Point | None:
        return max((point for point in self.on(line) if point not in self.yanked), default=None)

    def resolve(self, span: Span, *, refresh: bool) -> list[Point]:
        """A release that was yanked is left out, unless it is named."""
        # One release that is already known has nothing to learn from the index.
        if refresh and not (span.first == span.last and span.first in self.dates):
            self.refresh(span.line, span.first if span.first == span.last else None)
        ends = list(filter(None, (span.first, span.last)))
        for end in ends:
            if end not in self.dates:
                self._refuse(end, asked=span.line in self._refreshed)
        return [p for p in self.on(span.line) if p in span and (p in ends or p not in self.yanked)]

    def refresh(self, line: str, wanted: Point | None = None) -> None:
        """Adds what is at hand, and what the index and tags list. A cached tag needs neither."""
        if line in self._refreshed:
            return
        if wanted and wanted in tags.cached(line):
            self.add({wanted: None})
            return
        self._refreshed.add(line)
        at_hand = [*install.cached_points(line), installed_point(line)]
        try:
            tagged = {} if line in self.cloned else tags.listed(line)
        except Unavailable as reason:
            self.note_without_tags(line, reason)
            tagged = {}
        try:
            listed, yanked = index.listed_releases(line), index.yanked_releases(line)
        except Unavailable as reason:
            say(f"Going by the {line} releases already known, since the index is silent: {reason}")
            listed, yanked = {}, {}
        oldest = parse_point(f"{line}-{lines.get(line).oldest}")
        found = {p: listed.get(p) for p in (*at_hand, *tagged, *listed) if p and p >= oldest}
        undated = [p for p, date in found.items() if not date and p not in self.dates]
        self.add(found | tags.dates(line, {p: tagged[p] for p in undated if p in tagged}))
        self._mark({**dict.fromkeys(listed), **yanked})

    def note_without_tags(self, line: str, reason: Exception) -> None:
        self._without_tags[line] = str(reason).rstrip(".")

    def unseen(self) -> dict[str, str]:
        """For each line of which a part could not be listed, a sentence that says which."""
        return {
            line: f"The {line} releases that exist only as git tags could not be seen"
            + (f", such as any after {newest}" if (newest := self.newest(line)) else "")
            + f": {reason}."
            for line, reason in self._without_tags.items()
        }

    def add(self, found: dict[Point, str | None]) -> None:
        """A release with no date gets the day on which it was first seen."""
        if found.keys() <= self.dates.keys():
            return
        today = datetime.date.today().isoformat()
        with locked(self._path.parent):
            self._read()
            new = sorted(found.keys() - self.dates.keys())
            self._append([{"point": str(point), "date": found[point] or today} for point in new])

    def _mark(self, states: dict[Point, str | None]) -> None:
        """Each is the reason why a release was yanked, or None if it stands."""
        changed = {p: why for p, why in states.items() if p in self.dates}
        changed = {p: why for p, why in changed.items() if why != self.yanked.get(p)}
        if not changed:
            return
        rows: list[dict[str, str | None]] = []
        for point, why in sorted(changed.items()):
            rows.append({"point": str(point), "date": str(self.dates[point]), "yanked": why})
            if why is not None:
                say(f"{point} was yanked{': ' * bool(why)}{why}")
        with locked(self._path.parent):
            self._append(rows)

    def _append(self, rows: list[dict[str, str | None]]) -> None:
        texts = [json.dumps({"format": _FORMAT, **row}) for row in rows]
        write_text(self._path, "\n".join([*read_lines(self._path), *texts]) + "\n")
        self._read()

    def _read(self) -> None:
        self.dates, self.yanked = {}, {}
        for text in read_lines(self._path):
            try:
                row = msgspec.json.decode(text, type=_Row)
                point = parse_point(row.point)
            except (msgspec.DecodeError, UnicodeError, UsageError):
                continue  # the next refresh adds the release again
            self.dates.setdefault(point, row.date)
            self.yanked.pop(point, None)
            self.yanked |= {} if row.yanked is None else {point: row.yanked}

    def _refuse(self, point: Point, *, asked: bool) -> None:
        """Where a source was silent, the release may well exist, so that is no wrong call."""
        known = self.on(point.line)
        nearest = f" {index.nearest(point, known)}" if known else ""
        if unseen := self.unseen().get(point.line):
            raise Unavailable(f"{point} is not a known release.{nearest} {unseen}")
        if asked:
            index.require_answer(point.line)
        if known:
            raise UsageError(f"{point} is not a known release.{nearest}")
        raise UsageError(f"No {point.line} release is known, and the package index lists none.")
