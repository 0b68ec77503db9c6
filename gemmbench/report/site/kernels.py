"""What the page says of each kernel, whichever line it is on."""

from typing import NamedTuple

from gemmbench.backends import registry
from gemmbench.model.measurement import Measurement
from gemmbench.report.computes import computes
from gemmbench.verdicts.history import Curve


class KernelNote(NamedTuple):
    computes: str
    is_known_case: bool  # an example of a trap, which nobody would ship
    curve: Curve  # on which it was measured last
    on_purpose: list[Measurement]  # its newest, on the problems where they are wrong on purpose


def notes_of(curves: list[Curve]) -> dict[str, KernelNote]:
    """By name, in order."""
    newest: dict[str, tuple[Measurement, list[Measurement], Curve]] = {}
    for curve in curves:
        for name in curve.kernels_run:
            lasts = [series[-1][1] for series in curve.kernels[name].values()]
            last = max(lasts, key=_recency)
            if name not in newest or _recency(last) > _recency(newest[name][0]):
                newest[name] = last, lasts, curve
    return {
        name: KernelNote(
            computes(last),
            name.startswith("known-") and name in registry.builtin(),
            curve,
            [m for m in lasts if m.wrong and m.as_intended],
        )
        for name, (last, lasts, curve) in sorted(newest.items())
    }


def _recency(m: Measurement) -> tuple[bool, str]:
    return m.status != "skipped", m.measured_at
