"""How asv sees a kernel: a few benchmarks, each one figure, with the problems as a parameter."""

import hashlib
import re
from collections.abc import Callable
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.model.spec import Spec

# Samples, which asv summarises, or one number. None if the measurement has no such figure.
Figure = list[float] | float | None


class Series(NamedTuple):
    method: str
    title: str
    unit: str
    read: Callable[[Measurement], Figure]
    library: str | None = None  # only kernels that may use this have the series

    def figure(self, m: Measurement) -> Figure:
        """A wrong result has no time: asv would call the release that fixes it a regression."""
        return None if m.wrong and self is not ERROR else self.read(m)

    def has_failed(self, m: Measurement) -> bool:
        """asv has no verdicts, only failures. A small error or an old time would look right."""
        if m.status == "fail" and self is ERROR:
            return m.by_probe
        if m.status == "fail":  # a library's series may have no figure even for a right result
            return not m.expected_wrong and (self.library is None or self.read(m) is not None)
        return m.status == "crashed"


def _ratios(m: Measurement) -> Figure:
    return [own / other for own, other in zip(m.samples, m.control_samples, strict=False)] or None


TIME = Series("time_gemm", "time", "seconds", lambda m: m.samples or None)
ERROR = Series("track_error", "relative error", "error", lambda m: m.error)
SERIES = (
    TIME,
    Series("track_ratio", "time over the control's", "ratio", _ratios),
    ERROR,
    Series("track_launch", "host time to launch", "seconds", lambda m: m.launch_seconds, "triton"),
    Series("track_compile", "cold compile time", "seconds", lambda m: m.compile_seconds, "triton"),
)
# asv only replays samples that a worker took, so it must not warm up or batch calls.
TIMER_SETTINGS = {"rounds": 1, "number": 1, "warmup_time": 0, "min_run_count": 1}


class Benchmark(NamedTuple):
    module: str  # in asv's benchmark folder. Empty for its __init__.py
    spec: Spec
    series: Series
    problems: list[str]

    @property
    def name(self) -> str:
        """asv's stored results go by this, and by the kernel's fingerprint as their version."""
        return ".".join(filter(None, (self.module, class_name(self.spec.name), self.series.method)))

    @property
    def title(self) -> str:
        return f"{self.spec.name}: {self.series.title}"

    @property
    def source(self) -> str:
        """What the explorer shows in place of code."""
        return f"# {self.spec.name} claims {self.spec.claim}"


def benchmarks_of(module: str, spec: Spec, problems: list[str]) -> list[Benchmark]:
    return [
        Benchmark(module, spec, series, problems)
        for series in SERIES
        if problems and (series.library is None or spec.may_use(series.library))
    ]


def class_name(kernel: str) -> str:
    """An identifier. A name that loses more than its hyphens gets a hash, to stay distinct."""
    name = kernel.replace("-", "_")
    if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) and not ("-" in kernel and "_" in kernel):
        return name
    digest = hashlib.sha256(kernel.encode()).hexdigest()[:6]
    return f"k_{re.sub('[^A-Za-z0-9]+', '_', kernel)}_{digest}"
