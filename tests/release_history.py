"""A made-up history of releases, as large and as eventful as a busy suite's."""

import random
from dataclasses import replace

from gemmbench.backends import registry
from gemmbench.model.history import Place, Stored
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.model.problem import DEFAULT_PROBLEMS

MACHINE, CURVE = "made-up-gpu", {"python": "3.12", "driver": "580"}
STACK = {"gpu": "A GPU", "driver": "580.1", "nvcc": "13.0", "torch": "2.11.0", "variables": {}}
ERRORS = ("relative", "worst_row", "largest_absolute", "bias", "budget_used")
PROBLEMS = DEFAULT_PROBLEMS["cuda"]
ROUNDS = 20
# What can befall a kernel at a release: a factor in its time, and one in its error.
EVENTS = [(1.3, 1), (1.15, 1), (2.5, 1), (0.8, 1), (0.6, 1), (1, 3), (1.4, 0.05), (0.7, 500)]
WRONG_FROM = 100  # times the usual error


class ReleaseHistory:
    """Every kernel runs every shape on every release. The releases are shared among the lines."""

    def __init__(self, kernels=70, releases=35, lines=("cutlass",), replays=0):
        specs = [k.spec for name, k in registry.builtin().items() if not name.startswith("known-")]
        self.specs = [replace(spec, shapes=()) for spec in specs[:kernels]]
        self.replays = {spec.name for spec in self.specs[:replays]}
        self.points = [
            Point(lines[index % len(lines)], (3, index // len(lines), 0))
            for index in range(releases)
        ]
        self.draw = draw = random.Random(0)
        self.events = []
        for _ in range(kernels // 2):
            start = draw.randrange(len(lines), releases)
            span = range(start, start + draw.choice([1, 2, 3, releases]) * len(lines), len(lines))
            problems = draw.sample(PROBLEMS, draw.randint(1, len(PROBLEMS)))
            kernels_hit = draw.sample(self.specs, draw.choice([1, 1, 1, 2, 5]))
            self.events.append((kernels_hit, problems, span, draw.choice(EVENTS)))

    def at(self, index):
        place = Place(MACHINE, CURVE, self.points[index])
        for spec in self.specs:
            events = [event for event in self.events if index in event[2] and spec in event[0]]
            for problem in PROBLEMS:
                time = error = 1
                for _, problems, _, (slower, worse) in events:
                    if problem in problems:
                        time, error = time * slower, error * worse
                yield Stored(place, self._measurement(spec, problem, time, error))

    def records(self):
        return [stored for index in range(len(self.points)) for stored in self.at(index)]

    def _measurement(self, spec, problem, time, error):
        draw, own = self.draw, random.Random(spec.name)
        control = (5e-6 + problem.shape.flops / 7e14) * draw.gauss(1, 0.02)
        seconds = control * own.uniform(0.6, 2) * time * draw.gauss(1, 0.005)
        samples, controls = (
            [float(f"{mean * draw.gauss(1, 0.003):.5g}") for _ in range(ROUNDS)]
            for mean in (seconds, control)
        )
        usual, wrong = 10 ** own.uniform(-3.5, -2.5), error > WRONG_FROM
        replayed = {"calls": 64, "workload": ("--workload", "step.json")}
        case = Case(spec, problem, **replayed if spec.name in self.replays else {})
        errors = {name: round(usual * error * draw.gauss(1, 0.002), 9) for name in ERRORS}
        return Measurement(
            status="fail" if wrong else "pass",
            reason=f"It drops the tail of K at {problem}." if wrong else "",
            probes="all",
            errors=errors | {"budget": 10 * usual},
            timer="graph",
            samples=samples,
            control=f"cublas-{spec.dtype}",
            control_samples=controls,
            launches=[{"name": "k" * 160, "grid": [132, 1, 1], "registers": round(100 * time)}],
            launch_seconds=draw.gauss(4e-5, 1e-6),
            stack=STACK,
            measured_at="2026-01-01T00:00:00+00:00",
        ).as_of(case)
