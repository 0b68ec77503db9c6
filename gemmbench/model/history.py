"""Where stored measurements belong."""

import hashlib
from pathlib import Path
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point


def curve_id(curve: dict[str, str]) -> str:
    return hashlib.sha256(repr(sorted(curve.items())).encode()).hexdigest()[:8]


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


class Damage(NamedTuple):
    path: Path
    trouble: str  # the rest of a sentence that starts with the path

    def __str__(self) -> str:
        return f"{self.path} {self.trouble}"


class History(NamedTuple):
    records: list[Stored]
    damage: list[Damage]


class TrackedCases(NamedTuple):
    kernels: frozenset[str]
    problems: frozenset[str]

    def has(self, kernel: str, problem: str) -> bool:
        return kernel in self.kernels and problem in self.problems
