"""The asv benchmarks. Each reads one figure of a measurement that a worker has already made."""

import hashlib
import itertools
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.spec import Spec
from gemmbench.support.errors import UsageError
from gemmbench.workflows.cases import Tracked

MEASUREMENTS_VARIABLE = "GEMMBENCH_MEASUREMENTS"


class Series(NamedTuple):
    title: str
    unit: str
    figure: Callable[[Measurement], Any]


def _ratios(measurement: Measurement) -> dict[str, Any] | None:
    pairs = zip(measurement.samples, measurement.control_samples, strict=False)
    samples = [own / control for own, control in pairs]
    return {"samples": samples, "number": 1} if samples else None


SERIES = {
    "time_gemm": Series("time", "seconds", lambda m: m.samples or None),
    "track_ratio": Series("time over the control's", "ratio", _ratios),
    "track_error": Series("relative error", "error", lambda m: m.error),
    "track_launch": Series("host time to launch", "seconds", lambda m: m.launch_seconds),
    "track_compile": Series("cold compile time", "seconds", lambda m: m.compile_seconds),
}
_TRITON_SERIES = ("track_launch", "track_compile")

# The suites that have made benchmarks in this process.
declared: list[Tracked] = []


def class_name(kernel: str) -> str:
    name = kernel.replace("-", "_")
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and not ("-" in kernel and "_" in kernel):
        return name
    digest = hashlib.sha256(kernel.encode()).hexdigest()[:6]
    return f"k_{re.sub('[^A-Za-z0-9]+', '_', kernel)}_{digest}"


def benchmark_classes(tracked: Tracked) -> dict[str, type]:
    declared.append(tracked)
    handed = os.environ.get(MEASUREMENTS_VARIABLE)
    rows = json.loads(Path(handed).read_text()) if handed else []
    measurements = {(m.kernel, m.problem): m for m in map(Measurement.from_json, rows)}
    classes: dict[str, type] = {}
    for spec in tracked.specs:
        problems = [str(p) for device in spec.devices for p in tracked.problems_of(spec, device)]
        if class_name(spec.name) in classes:
            raise UsageError(f"Two kernels are both {class_name(spec.name)} to asv. Rename one.")
        if problems:
            classes[class_name(spec.name)] = _kernel_class(spec, problems, measurements)
    return classes


def _kernel_class(
    spec: Spec, problems: list[str], measurements: dict[tuple[str, str], Measurement]
) -> type:
    clock = [0.0]

    def setup(self: Any, problem: str) -> None:
        if hasattr(self, "measurement"):  # asv sets up again before each sample
            return
        if (spec.name, problem) not in measurements:
            raise RuntimeError("Nothing was measured: this needs the gemmbench environment_type.")
        self.measurement = measurement = measurements[spec.name, problem]
        if measurement.status == "crashed":
            raise RuntimeError(f"{measurement.reason}\n{measurement.log}")
        self.samples = itertools.cycle(measurement.samples)
        self.repeat = len(measurement.samples)

    def method(name: str, series: Series) -> Callable[[Any, str], Any]:
        def replay(self: Any, problem: str) -> None:
            """Moves asv's timer on by the next sample of the device's own clock."""
            clock[0] += next(self.samples)

        def read(self: Any, problem: str) -> Any:
            return series.figure(self.measurement)

        function: Any = replay if name.startswith("time_") else read
        function.pretty_name, function.unit = f"{spec.name}: {series.title}", series.unit
        function.pretty_source = f"# {spec.name} claims {spec.claim}"
        return function  # type: ignore[no-any-return]

    setup.pretty_source = ""  # type: ignore[attr-defined]
    names = [name for name in SERIES if name not in _TRITON_SERIES or spec.may_use("triton")]
    members = {
        **{name: method(name, SERIES[name]) for name in names},
        **{"params": [list(dict.fromkeys(problems))], "param_names": ["problem"]},
        **{"setup": setup, "version": spec.fingerprint, "timer": _Clock(clock)},
        **{"rounds": 1, "number": 1, "warmup_time": 0, "min_run_count": 1},
    }
    return type(class_name(spec.name), (), members)


class _Clock:
    """An object, since a function in a class would be bound as a method."""

    def __init__(self, reading: list[float]) -> None:
        self._reading = reading

    def __call__(self) -> float:
        return self._reading[0]
