"""Sorting stored measurements into curves."""

import bisect
import itertools
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import itemgetter

from gemmbench.model.history import Stored, TrackedCases, curve_id
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point

Series = list[tuple[Point, Measurement]]


@dataclass
class Curve:
    """One line on one machine and one stack. Nothing is ever compared across two of these."""

    machine: str
    line: str
    stack: dict[str, str]
    # By kernel, then by problem, oldest point first.
    kernels: dict[str, dict[str, Series]] = field(default_factory=dict)
    tracked: TrackedCases | None = None  # the cases that the suite has now
    abandoned: bool = False  # its commits are on no branch any more

    def has_dropped(self, kernel: str, problem: str) -> bool:
        """Whether the case will never be measured at a later point, and so never be fixed."""
        if self.abandoned:
            return True
        if self.tracked is None or self.tracked.has(kernel, problem):
            return False
        return self.last_point(kernel, problem) < self.points[-1]

    def last_point(self, kernel: str, problem: str) -> Point:
        return self.kernels[kernel][problem][-1][0]

    @cached_property
    def points(self) -> list[Point]:
        series = (one for problems in self.kernels.values() for one in problems.values())
        return sorted({point for one in series for point, _ in one})

    @cached_property
    def kernels_run(self) -> list[str]:
        """Those that were not skipped everywhere."""
        return [
            kernel
            for kernel, problems in self.kernels.items()
            if any(m.status != "skipped" for series in problems.values() for _, m in series)
        ]

    def at(self, kernel: str, point: Point) -> list[Measurement]:
        found = []
        for series in self.kernels[kernel].values():
            index = bisect.bisect_left(series, point, key=itemgetter(0))
            found += [m for other, m in series[index : index + 1] if other == point]
        return found


def curves_of(
    records: Iterable[Stored], tracked: TrackedCases | None = None, abandoned: Container[str] = ()
) -> list[Curve]:
    """An edited kernel starts anew: only the form of it that was measured last is kept."""
    grouped: dict[tuple[str, str, str], list[Stored]] = {}
    for place, same in itertools.groupby(records, key=itemgetter(0)):
        key = (place.point.line, place.machine, curve_id(place.curve))
        grouped.setdefault(key, []).extend(same)
    curves = [_curve(members) for _, members in sorted(grouped.items())]
    return [replace(c, tracked=tracked, abandoned=c.line in abandoned) for c in curves]


def _curve(members: list[Stored]) -> Curve:
    members.sort(key=lambda record: record.measurement.measured_at)
    current = {m.kernel: m.fingerprint for _, m in members}
    # Merged folders can hold a case twice, and then the later one stands.
    by_point: dict[Point, dict[tuple[str, str], Measurement]] = {}
    for place, m in members:
        if m.fingerprint == current[m.kernel]:
            by_point.setdefault(place.point, {})[m.kernel, m.problem] = m
    cases: dict[tuple[str, str], Series] = {}
    for point in sorted(by_point):
        for case, m in by_point[point].items():
            cases.setdefault(case, []).append((point, m))
    machine, stack, point = members[0].place
    curve = Curve(machine, point.line, stack)
    for kernel, problem in sorted(cases, key=lambda c: (c[0], cases[c][0][1].shape, c[1])):
        curve.kernels.setdefault(kernel, {})[problem] = cases[kernel, problem]
    return curve
