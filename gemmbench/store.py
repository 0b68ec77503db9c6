"""Whole measurements, kept beside asv's files: results/MACHINE/POINT-STACK.jsonl."""

import json
import math
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple, get_args

from gemmbench.errors import UsageError
from gemmbench.files import locked, read_lines, write_text
from gemmbench.measure.record import Measurement, Status
from gemmbench.stacks.lines import Point
from gemmbench.stacks.stack import curve_id

FORMAT = 1


class Place(NamedTuple):
    """Where measurements belong: one point of one curve."""

    machine: str
    curve: dict[str, str]
    point: Point

    def path(self, results: Path) -> Path:
        return results / self.machine / f"{self.point}-{curve_id(self.curve)}.jsonl"


class Stored(NamedTuple):
    place: Place
    measurement: Measurement


class History(NamedTuple):
    records: list[Stored]
    damage: list[str]


def read_file(path: Path) -> History:
    try:
        rows = [_parse(text) for text in read_lines(path)]
    except OSError as error:
        return History([], [f"{path} cannot be read: {error.strerror}."])
    damage = []
    if unreadable := rows.count(None):
        damage = [
            f"{path} has {unreadable} of {len(rows)} lines that are damaged or from a newer "
            "gemmbench. They are left as they are."
        ]
    return History([row for row in rows if row], damage)


def read_all(results: Path) -> History:
    files = [read_file(path) for path in sorted(results.glob("*/*.jsonl"))]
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
            header | asdict(measurement), allow_nan=False, separators=(",", ":")
        )
        for measurement in measurements
    }
    if not new:
        return
    path = place.path(results)
    with locked(path.parent):
        kept = [
            text
            for text in read_lines(path)
            if (row := _parse(text)) is None or row.measurement.key not in new
        ]
        write_text(path, "\n".join([*kept, *new.values()]) + "\n")


def _commit_fields(point: Point) -> dict[str, Any]:
    """So that history can be read without the repository."""
    position = point.version[0]
    return {"hash": point.commit, "position": position, "subject": point.subject, "url": point.url}


def _point_of(row: dict[str, Any]) -> Point:
    if "commit" not in row:
        return Point.parse(row["point"])
    commit, line = row["commit"], row["point"].rpartition("@")[0]
    words = (str(commit[key]) for key in ("hash", "subject", "url"))
    return Point(f"{line}@", (int(commit["position"]),), *words)


def _parse(text: str) -> Stored | None:
    try:
        row = json.loads(text)
        measurement = Measurement.from_json(row)
        place = Place(row["machine"], dict(row["curve"]), _point_of(row))
        words = (place.machine, *place.curve.values(), *measurement.key, measurement.reason)
        times = (*measurement.samples, *measurement.control_samples)
        sound = (
            row["format"] == FORMAT
            and row["status"] in get_args(Status)
            and all(isinstance(word, str) for word in (*words, measurement.measured_at))
            and all(map(math.isfinite, (*times, *measurement.errors.values())))
            and all(seconds > 0 for seconds in times)
            and len(measurement.control_samples) in (0, len(measurement.samples))
            and measurement.shape
        )
    except (ValueError, KeyError, TypeError, AttributeError, UsageError):
        return None
    return Stored(place, measurement) if sound else None
