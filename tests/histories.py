"""Made-up measurements, for the pure parts."""

import hashlib
import random
from typing import NamedTuple

from gemmbench.model.history import Place, Stored
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point

WRONG = {"status": "fail", "error": 1.05}
PROBED = {"status": "fail", "by_probe": True, "reason": "It drops the tail of K."}
UNDECIDED = {"status": "skipped", "fault": "memory", "reason": "it ran out of memory"}


def record(
    minor,
    *,
    seconds=1e-3,
    control=1e-3,
    error=2e-3,
    noise=0.002,
    machine="gpu",
    curve=None,
    point=None,
    **fields,
):
    draw = random.Random(f"{minor} {fields}")
    defaults = {
        "kernel": "gemm",
        "fingerprint": "f",
        "problem": "128x128x128",
        "errors": {"relative": error},
        "probes": "all",
        "timer": "graph",
        "control": "cublas",
        "samples": [seconds * draw.gauss(1, noise) for _ in range(12)],
        "control_samples": [control * draw.gauss(1, noise) for _ in range(12)] if control else [],
    }
    place = Place(machine, curve or {"python": "3.12"}, point or Point("cutlass", (3, minor, 0)))
    return Stored(place, Measurement(**defaults | fields))


def commit(position, line="cutlass@"):
    name = hashlib.sha1(str(position).encode()).hexdigest()
    url = f"https://example.com/cutlass/commit/{name}"
    return Point(line, (position,), name, f"Change number {position}", url)


class Planted(NamedTuple):
    kernel: str
    problems: list[str]
    factor: float
    first: int
    fixed: int | None


class NoisyHistory:
    """Commits on a shared GPU. Each measurement has a bias of its own, the clock drifts by 5%,
    and some measurements are spoiled by 8 to 40%. Every other kernel has a planted slowdown."""

    def __init__(self, points, kernels, problems, *, seed=0, bias=0.015, spoiled=0.005, rounds=12):
        self.points, self.bias, self.spoiled, self.rounds = points, bias, spoiled, rounds
        self.kernels = [f"gemm-{index}" for index in range(kernels)]
        self.problems = [f"{256 * (index + 1)}x4096x4096" for index in range(problems)]
        self.draw = random.Random(seed)
        self.planted = [self._plant(*pair) for pair in enumerate(self.kernels[::2])]

    def _plant(self, index, kernel):
        """In turn: one that stays, one that is fixed again, and one at the newest point."""
        first = self.draw.randrange(10, self.points - 30)
        ends = [(first, None), (first, first + self.draw.randint(4, 20)), (self.points - 1, None)]
        problems = self.draw.sample(self.problems, self.draw.randint(1, len(self.problems)))
        return Planted(kernel, problems, self.draw.uniform(1.1, 1.5), *ends[index % 3])

    def at(self, position):
        draw, place = self.draw, Place("gpu", {"python": "3.12"}, commit(position))
        factors = {
            (fault.kernel, problem): fault.factor
            for fault in self.planted
            for problem in fault.problems
            if fault.first <= position < (fault.fixed or self.points)
        }
        for kernel in self.kernels:
            for problem in self.problems:
                control = 1e-3 * draw.gauss(1, 0.05)
                seconds = control * draw.gauss(1, self.bias) * factors.get((kernel, problem), 1)
                seconds *= draw.uniform(1.08, 1.4) if draw.random() < self.spoiled else 1
                samples, controls = (
                    [round(mean * (0.995 + draw.random() / 100), 8) for _ in range(self.rounds)]
                    for mean in (seconds, control)
                )
                measurement = Measurement(
                    **{"kernel": kernel, "fingerprint": "f", "problem": problem},
                    **{"claim": "bfloat16", "errors": {"relative": 2e-3, "budget": 8e-3}},
                    **{"timer": "graph", "control": "cublas-bfloat16", "probes": "all"},
                    **{"samples": samples, "control_samples": controls},
                )
                yield Stored(place, measurement)

    def records(self):
        return [stored for position in range(self.points) for stored in self.at(position)]

    def score(self, findings):
        """The findings that are false, and the faults that none names at the right commits."""
        planted = {
            (f.kernel, str(commit(f.first)), f.fixed and str(commit(f.fixed))) for f in self.planted
        }
        found = {(f["kernel"], f["first_bad"], f["fixed_in"]) for f in findings}
        return found - planted, planted - found
