"""Made-up measurements, for the pure parts."""

import random

from gemmbench.measure.record import Measurement
from gemmbench.stacks.lines import Point
from gemmbench.store import Place, Stored


def record(
    minor,
    *,
    seconds=1e-3,
    control=1e-3,
    error=2e-3,
    noise=0.002,
    machine="gpu",
    curve=None,
    **fields,
):
    draw = random.Random(f"{minor} {fields}")
    defaults = {
        "kernel": "gemm",
        "fingerprint": "f",
        "problem": "128x128x128",
        "errors": {"relative": error},
        "timer": "graph",
        "control": "cublas",
        "samples": [seconds * draw.gauss(1, noise) for _ in range(12)],
        "control_samples": [control * draw.gauss(1, noise) for _ in range(12)] if control else [],
    }
    place = Place(machine, curve or {"python": "3.12"}, Point("cutlass", (3, minor, 0)))
    return Stored(place, Measurement(**defaults | fields))
