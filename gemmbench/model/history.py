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


class History(NamedTuple):
    records: list[Stored]
    damage: list[str]


class TrackedCases(NamedTuple):
    kernels: frozenset[str]
    problems: frozenset[str]

    def has(self, kernel: str, problem: str) -> bool:
        return kernel in self.kernels and problem in self.problems
