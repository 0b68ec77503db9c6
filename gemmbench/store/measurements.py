"""Whole measurements, from which all else is drawn: results/MACHINE/POINT-STACK.jsonl."""

import gc
import json
import math
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

import msgspec

from gemmbench.model.history import Damage, History, Place, Stored
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.stacks.lines import parse_point
from gemmbench.store.records import UNREADABLE, decode
from gemmbench.support.errors import UsageError
from gemmbench.support.files import locked, read_lines, write_text

_SHORTEST_SECONDS, _LONGEST_SECONDS = 1e-15, 1e9  # beyond these, ratios and rates can overflow


class _Commit(msgspec.Struct):
    """Enough of a commit that history can be read without its repository."""

    hash: str
    position: int
    subject: str
    url: str


class _Header(msgspec.Struct, omit_defaults=True):
    """The keys of a line that say where its measurement belongs."""

    format: Literal[1]
    machine: str
    point: str
    curve: dict[str, str]
    commit: _Commit | None = None

    @classmethod
    def of(cls, place: Place) -> "_Header":
        point, commit = place.point, None
        if point.commit:
            commit = _Commit(point.commit, point.version[0], point.subject, point.url)
        return cls(1, place.machine, str(point), place.curve, commit)

    def place(self) -> Place:
        if (commit := self.commit) is None:
            return Place(self.machine, self.curve, parse_point(self.point))
        line = self.point.rpartition("@")[0] + "@"  # the format has no key for the line itself
        point = Point(line, (commit.position,), commit.hash, commit.subject, commit.url)
        return Place(self.machine, self.curve, point)


def read_file(path: Path) -> History:
    return _read(path, _Parser())


def _read(path: Path, parser: "_Parser") -> History:
    try:
        rows = [parser.parse(text) for text in read_lines(path)]
    except OSError as error:
        return History([], [Damage(path, f"cannot be read: {error.strerror}.")])
    damage = [] if rows or not path.exists() else [Damage(path, "is empty.")]
    if unreadable := rows.count(None):
        trouble = (
            f"has {unreadable} of {len(rows)} lines that are damaged or from a newer gemmbench. "
            "They are left as they are."
        )
        damage = [Damage(path, trouble)]
    return History([row for row in rows if row], damage)


def read_all(results: Path) -> History:
    parser, collecting = _Parser(), gc.isenabled()
    gc.disable()  # it would walk millions of new objects again and again, and find no cycle
    try:
        files = [_read(path, parser) for path in sorted(results.glob("*/*.jsonl"))]
        gc.freeze()
    finally:
        if collecting:
            gc.enable()
    return History(
        [record for file in files for record in file.records],
        [damage for file in files for damage in file.damage],
    )


def read_place(results: Path, place: Place) -> dict[tuple[str, str, str], Measurement]:
    return {row.measurement.key: row.measurement for row in read_file(place.path(results)).records}


def failures(folder: Path) -> list[Stored]:
    """Of one machine. Most lines are passes, and those are not parsed."""
    parser, paths = _Parser(), filter(Path.is_file, folder.glob("*.jsonl"))
    texts = (text for path in paths for text in read_lines(path) if '"fail"' in text)
    return [row for row in map(parser.parse, texts) if row and row.measurement.status == "fail"]


def commits(results: Path) -> set[Point]:
    """Those that have measurements. A file holds one point, so its first sound line tells."""
    parser, paths = _Parser(), results.glob("*/*@*.jsonl")
    firsts = (next(filter(None, map(parser.parse, read_lines(path))), None) for path in paths)
    return {first.place.point for first in firsts if first}


def add(results: Path, place: Place, measurements: Iterable[Measurement]) -> None:
    """Replaces the same cases, and keeps all else: older forms of a kernel, and damaged lines."""
    header = msgspec.to_builtins(_Header.of(place))
    new = {
        m.key: json.dumps(header | msgspec.to_builtins(m), allow_nan=False, separators=(",", ":"))
        for m in measurements
    }
    if not new:
        return
    path, parser = place.path(results), _Parser()
    with locked(path.parent):
        kept = [
            text
            for text in read_lines(path)
            if (row := parser.parse(text)) is None or row.measurement.key not in new
        ]
        write_text(path, "\n".join([*kept, *new.values()]) + "\n")


class _Parser:
    """Lets measurements share what they repeat, to keep a long history in memory."""

    def __init__(self) -> None:
        self._place: tuple[_Header, Place] | None = None
        self._stack: dict[str, Any] = {}
        self._latest: dict[tuple[str, str], Measurement] = {}

    def parse(self, text: str) -> Stored | None:
        try:
            row = decode(text)
            header = msgspec.convert(row, _Header)
            row |= {key: sys.intern(value) for key, value in row.items() if type(value) is str}
            measurement = msgspec.convert(row, Measurement)
            # A status must not be left to its default, which is to pass.
            if "status" not in row or not _is_sound(measurement):
                return None
            if self._place is None or self._place[0] != header:
                self._place = header, header.place()
            return Stored(self._place[1], self._shared(measurement))
        except (*UNREADABLE, UsageError):
            return None

    def _shared(self, m: Measurement) -> Measurement:
        m.errors = {sys.intern(name): value for name, value in m.errors.items()}
        if earlier := self._latest.get((m.kernel, m.problem)):
            m.launches = earlier.launches if m.launches == earlier.launches else m.launches
            m.not_probed = (
                earlier.not_probed if m.not_probed == earlier.not_probed else m.not_probed
            )
            m.errors = earlier.errors if m.errors == earlier.errors else m.errors
            m.declared = earlier.declared if m.declared == earlier.declared else m.declared
        m.stack = self._stack = self._stack if m.stack == self._stack else m.stack
        self._latest[m.kernel, m.problem] = m
        return m


def _is_sound(m: Measurement) -> bool:
    """What its types do not say: that the figures can be computed with."""
    times = m.samples + m.control_samples
    for answer in m.side_by_side:  # whose ratios have the same bounds
        times += [answer.old_seconds, answer.ratio, answer.low, answer.high, answer.threshold]
    return bool(
        m.shape
        and math.isfinite(sum(times) + sum(m.errors.values()))
        and (not times or _SHORTEST_SECONDS < min(times) <= max(times) < _LONGEST_SECONDS)
        and (m.error or 0) >= 0
        and len(m.control_samples) in (0, len(m.samples))
    )
