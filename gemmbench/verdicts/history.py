"""Sorting stored measurements into curves."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from gemmbench.measure.record import Measurement
from gemmbench.stacks.lines import Point
from gemmbench.stacks.stack import curve_id
from gemmbench.store import Stored

Series = list[tuple[Point, Measurement]]


@dataclass
class Curve:
    """One line on one machine and one stack. Nothing is ever compared across two of these."""

    machine: str
    line: str
    stack: dict[str, str]
    # By kernel, then by problem, oldest point first.
    kernels: dict[str, dict[str, Series]] = field(default_factory=dict)

    @property
    def points(self) -> list[Point]:
        series = (one for problems in self.kernels.values() for one in problems.values())
        return sorted({point for one in series for point, _ in one})

    @property
    def kernels_run(self) -> list[str]:
        """Those that were not skipped everywhere."""
        return [
            kernel
            for kernel, problems in self.kernels.items()
            if any(m.status != "skipped" for series in problems.values() for _, m in series)
        ]

    def at(self, kernel: str, point: Point) -> list[Measurement]:
        return [m for series in self.kernels[kernel].values() for p, m in series if p == point]


def curves_of(records: Iterable[Stored]) -> list[Curve]:
    """An edited kernel starts anew: only the form of it that was measured last is kept."""
    grouped: dict[tuple[str, str, str], list[Stored]] = {}
    for record in records:
        machine, stack, point = record.place
        grouped.setdefault((point.line, machine, curve_id(stack)), []).append(record)
    curves = []
    for (line, machine, _), members in sorted(grouped.items()):
        members.sort(key=lambda record: record.measurement.measured_at)
        current = {m.kernel: m.fingerprint for _, m in members}
        # Merged folders can hold a case twice, and then the later one stands.
        latest = {
            (m.kernel, m.shape, m.problem, place.point): m
            for place, m in members
            if m.fingerprint == current[m.kernel]
        }
        curve = Curve(machine, line, members[0].place.curve)
        for (kernel, _shape, problem, point), measurement in sorted(latest.items()):
            curve.kernels.setdefault(kernel, {}).setdefault(problem, []).append(
                (point, measurement)
            )
        curves.append(curve)
    return curves
