"""Whole measurements, kept beside asv's files: results/MACHINE/POINT-STACK.jsonl."""

import functools
import gc
import json
import math
import sys
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any, get_args

from gemmbench.model.history import History, Place, Stored
from gemmbench.model.measurement import Measurement, Status
from gemmbench.model.point import Point
from gemmbench.model.problem import Problem
from gemmbench.stacks.lines import parse_point
from gemmbench.support.errors import UsageError
from gemmbench.support.files import locked, read_lines, write_text

FORMAT = 1
_FIELDS = [field.name for field in fields(Measurement)]
_STATUSES = get_args(Status)
_WORDS = (
    *("status", "reason", "fault", "log", "kernel", "fingerprint", "problem", "claim"),
    *("rounding", "timer", "control", "measured_at"),
)
_UNREADABLE = (
    *(ValueError, KeyError, TypeError, AttributeError),
    *(OverflowError, RecursionError, UsageError),
)
_SHORTEST_SECONDS, _LONGEST_SECONDS = 1e-15, 1e9  # beyond these, ratios and rates can overflow
_parse_problem = functools.cache(Problem.parse)


def read_file(path: Path) -> History:
    return _read(path, _Parser())


def _read(path: Path, parser: "_Parser") -> History:
    try:
        rows = [parser.parse(text) for text in read_lines(path)]
    except OSError as error:
        return History([], [f"{path} cannot be read: {error.strerror}."])
    damage = [] if rows or not path.exists() else [f"{path} is empty."]
    if unreadable := rows.count(None):
        damage = [
            f"{path} has {unreadable} of {len(rows)} lines that are damaged or from a newer "
            "gemmbench. They are left as they are."
        ]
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
        [message for file in files for message in file.damage],
    )


def read_place(results: Path, place: Place) -> dict[tuple[str, str, str], Measurement]:
    return {row.measurement.key: row.measurement for row in read_file(place.path(results)).records}


def add(results: Path, place: Place, measurements: Iterable[Measurement]) -> None:
    """Replaces the same cases, and keeps all else: older forms of a kernel, and damaged lines."""
    header = {
        "format": FORMAT,
        "machine": place.machine,
        "point": str(place.point),
        "curve": place.curve,
        **({"commit": _commit_fields(place.point)} if place.point.commit else {}),
    }
    new = {
        measurement.key: json.dumps(
            header | vars(measurement), allow_nan=False, separators=(",", ":")
        )
        for measurement in measurements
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


def _commit_fields(point: Point) -> dict[str, Any]:
    """So that history can be read without the repository."""
    position = point.version[0]
    return {"hash": point.commit, "position": position, "subject": point.subject, "url": point.url}


def _point_of(row: dict[str, Any]) -> Point:
    if "commit" not in row:
        return parse_point(row["point"])
    commit, line = row["commit"], row["point"].rpartition("@")[0]
    words = (str(commit[key]) for key in ("hash", "subject", "url"))
    return Point(f"{line}@", (int(commit["position"]),), *words)


class _Parser:
    """Lets measurements share what they repeat, to keep a long history in memory."""

    def __init__(self) -> None:
        self._place: tuple[object, Place] | None = None
        self._stack: dict[str, Any] = {}
        self._latest: dict[tuple[str, str], Measurement] = {}

    def parse(self, text: str) -> Stored | None:
        try:
            row = json.loads(text)
            for name in _WORDS:
                row[name] = sys.intern(row.get(name, ""))  # which refuses all but text
            measurement = Measurement(**{name: row[name] for name in _FIELDS if name in row})
            if row["format"] != FORMAT or not _is_sound(measurement):
                return None
            return Stored(self._place_of(row), self._shared(measurement))
        except _UNREADABLE:
            return None

    def _place_of(self, row: dict[str, Any]) -> Place:
        header = (row["machine"], row["curve"], row["point"], row.get("commit"))
        if self._place is None or self._place[0] != header:
            curve = {name: sys.intern(value) for name, value in row["curve"].items()}
            self._place = header, Place(sys.intern(row["machine"]), curve, _point_of(row))
        return self._place[1]

    def _shared(self, m: Measurement) -> Measurement:
        m.errors = {sys.intern(name): value for name, value in m.errors.items()}
        if earlier := self._latest.get((m.kernel, m.problem)):
            m.launches = earlier.launches if m.launches == earlier.launches else m.launches
            m.errors = earlier.errors if m.errors == earlier.errors else m.errors
        m.stack = self._stack = self._stack if m.stack == self._stack else m.stack
        self._latest[m.kernel, m.problem] = m
        return m


def _is_sound(m: Measurement) -> bool:
    times = m.samples + m.control_samples
    return bool(
        m.status in _STATUSES
        and _parse_problem(m.problem)
        and math.isfinite(sum(times) + sum(m.errors.values()))
        and (not times or _SHORTEST_SECONDS < min(times) <= max(times) < _LONGEST_SECONDS)
        and (m.error or 0) >= 0
        and len(m.control_samples) in (0, len(m.samples))
        and isinstance(times, list)
        and isinstance(m.stack, dict)
        and all(isinstance(launch, dict) for launch in m.launches)
    )
