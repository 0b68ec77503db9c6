"""A case, and what measuring it gave. docs/formats.md describes the stored form."""

from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypeVar

from gemmbench.model.problem import Problem, Shape
from gemmbench.model.spec import Spec
from gemmbench.model.statistics import Estimate, median_estimate, ratio_estimate

Tile = dict[str, int]
Status = Literal["pass", "fail", "crashed", "skipped"]
# Stands for NaN and infinity, which asv would show as skipped or hang on.
WORST_ERROR = 1e30
_LOG_CHARACTERS = 6000
_M = TypeVar("_M", bound="Measurement")


class Case(NamedTuple):
    spec: Spec
    problem: Problem
    tile: Tile | None = None  # in place of the table's, when tuning

    @property
    def name(self) -> str:
        return f"{self.spec.name}/{self.problem}"

    @property
    def key(self) -> tuple[str, str, str]:
        return self.spec.name, self.spec.fingerprint, str(self.problem)


@dataclass
class Outcome:
    """How a kernel fared, on one problem or on the probes."""

    status: Status = "pass"
    reason: str = ""
    fault: str = ""  # the kind, for a failure
    log: str = ""
    not_probed: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.log = self.log[-_LOG_CHARACTERS:]

    @property
    def wrong(self) -> bool:
        return self.status in ("fail", "crashed")


@dataclass
class Measurement(Outcome):
    kernel: str = ""
    fingerprint: str = ""
    problem: str = ""
    claim: str = ""
    accumulator_bits: int = 23  # of its fraction: float32's, or 52 for float64
    # True where a tensor core adds. None in files of the first release, which did not record it.
    accumulator_truncates: bool | None = None
    expected_wrong: bool = False
    errors: dict[str, float] = field(default_factory=dict)
    bits: int | None = None
    rounding: str = ""
    timer: str = ""
    samples: list[float] = field(default_factory=list)
    control: str = ""
    control_samples: list[float] = field(default_factory=list)
    bytes_moved: int = 0
    launches: list[dict[str, Any]] = field(default_factory=list)
    launch_seconds: float | None = None
    compile_seconds: float | None = None
    stack: dict[str, Any] = field(default_factory=dict)
    measured_at: str = ""

    @classmethod
    def of(cls: type[_M], case: Case, outcome: Outcome | None = None) -> _M:
        return cls(
            **vars(outcome or Outcome()),
            kernel=case.spec.name,
            fingerprint=case.spec.fingerprint,
            problem=str(case.problem),
            claim=case.spec.claim,
            expected_wrong=str(case.problem) in case.spec.expected_wrong,
        )

    @classmethod
    def from_json(cls: type[_M], values: dict[str, Any]) -> _M:
        return cls(**{item.name: values[item.name] for item in fields(cls) if item.name in values})

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kernel, self.fingerprint, self.problem

    @property
    def shape(self) -> Shape:
        return Problem.parse(self.problem).shape

    @property
    def as_intended(self) -> bool:
        """Right, or wrong in a case that is wrong on purpose."""
        return self.status == "pass" or (self.status == "fail" and self.expected_wrong)

    @property
    def error(self) -> float | None:
        return self.errors.get("relative")

    @property
    def time(self) -> Estimate | None:
        return median_estimate(self.samples) if self.samples else None

    @property
    def ratio(self) -> Estimate | None:
        """Time over the control's: lower is faster."""
        return ratio_estimate(self.samples, self.control_samples) if self.control_samples else None

    @property
    def tflops(self) -> float | None:
        return self.shape.flops / self.time.value / 1e12 if self.time else None


@dataclass
class Observed(Measurement):
    by_probe: bool = False  # it is wrong on a probe, and not on the case itself
    digest: str = ""  # of the output's bits
    used: list[str] | None = None  # libraries and import folders, if it got far enough to tell
    tuned: dict[str, str] = field(default_factory=dict)


def with_probes(measurement: _M, probes: Outcome) -> _M:
    """A kernel that fails a probe fails on every row: the probe has the cleaner diagnosis."""
    if measurement.status == "skipped":
        return measurement
    if probes.wrong and measurement.status != "crashed":
        return replace(measurement, **vars(probes))
    unprobed = [f"all: {probes.reason}"] if probes.status == "skipped" else probes.not_probed
    return replace(measurement, not_probed=unprobed)


@dataclass
class Exported(Outcome):
    about: str = ""
    hidden: bool = False  # it is wrong, but one call on these inputs does not show it
