"""The asv benchmarks. Each reads one figure of a measurement that a worker has already made."""

import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gemmbench.model.measurement import Measurement
from gemmbench.store.asv_benchmarks import TIME, TIMER_SETTINGS, Benchmark, class_name
from gemmbench.workflows.suites import DeclaredSuite


def benchmark_classes(suite: DeclaredSuite, measured: Sequence[Measurement]) -> dict[str, type]:
    by_case = {(m.kernel, m.problem): m for m in measured}
    return {
        class_name(spec.name): _kernel_class(benchmarks, by_case)
        for spec in suite.specs
        if (benchmarks := suite.benchmarks(spec))
    }


def _kernel_class(
    benchmarks: list[Benchmark], measurements: Mapping[tuple[str, str], Measurement]
) -> type:
    spec, clock = benchmarks[0].spec, _Clock()

    def setup(self: Any, problem: str) -> None:
        if hasattr(self, "measurement"):  # asv sets up again before each sample
            return
        if (spec.name, problem) not in measurements:
            raise RuntimeError("Nothing was measured: this needs the gemmbench environment_type.")
        self.measurement = measurement = measurements[spec.name, problem]
        self.samples = itertools.cycle(measurement.samples)
        self.repeat = len(measurement.samples)

    def method(benchmark: Benchmark) -> Callable[[Any, str], Any]:
        def require_figure(m: Measurement) -> None:
            if benchmark.series.has_failed(m):
                # asv has a process for each figure, and would show an error as our own traceback.
                print(f"{m.reason}\n{m.log}".strip(), flush=True)
                os._exit(1)

        def replay(self: Any, problem: str) -> None:
            """Moves asv's timer on by the next sample of the device's own clock."""
            require_figure(self.measurement)
            clock.reading += next(self.samples)

        def read(self: Any, problem: str) -> Any:
            require_figure(self.measurement)
            figure = benchmark.series.figure(self.measurement)
            return {"samples": figure, "number": 1} if isinstance(figure, list) else figure

        function = replay if benchmark.series is TIME else read
        function.__qualname__ = f"{class_name(spec.name)}.{benchmark.series.method}"
        vars(function).update(
            pretty_name=benchmark.title, pretty_source=benchmark.source, unit=benchmark.series.unit
        )
        return function

    vars(setup).update(pretty_source="")
    members = {
        "params": [benchmarks[0].problems],
        "param_names": ["problem"],
        "version": spec.fingerprint,
        "setup": setup,
        "timer": clock,
    }
    methods = {benchmark.series.method: method(benchmark) for benchmark in benchmarks}
    return type(class_name(spec.name), (), members | TIMER_SETTINGS | methods)


class _Clock:
    """An object, since a function in a class would be bound as a method."""

    reading = 0.0

    def __call__(self) -> float:
        return self.reading
