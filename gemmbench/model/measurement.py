"""A case, and what measuring it gave. docs/formats.md describes the stored form."""

import functools
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypeVar

from gemmbench.model.code import KernelCode
from gemmbench.model.problem import Problem, Shape
from gemmbench.model.replay import ReplaySpec
from gemmbench.model.spec import Option, Spec
from gemmbench.model.statistics import Estimate, median_estimate, ratio_estimate

Tile = dict[str, int]
Status = Literal["pass", "fail", "crashed", "skipped"]
# Stands for NaN and infinity, which asv would show as skipped or hang on.
WORST_ERROR = 1e30
_LOG_CHARACTERS = 6000
# The faults that make a kernel's time meaningless, or make timing it unsafe.
UNTIMED_FAULTS = (
    *("output-form", "overwrite", "out-of-bounds", "stream", "thread", "reused-output"),
    *("graph", "timed-output", "launches", "rate"),
)
_parse_problem = functools.cache(Problem.parse)  # a history asks for each many times
_M = TypeVar("_M", bound="Measurement")


def letters_of(a_layout: str, b_layout: str) -> str:
    """As BLAS has them for row-major matrices: t for one that is stored transposed, or else n."""
    return "".join("t" if layout == "column" else "n" for layout in (a_layout, b_layout))


@dataclass(frozen=True)
class Form:
    """What a case's shape does not say of its operands."""

    dtype: str = ""
    a_layout: str = ""
    b_layout: str = ""
    bias: bool = False
    batch: int = 1
    groups: int = 1


@dataclass(frozen=True)
class SideBySide:
    """A case timed in turns with an earlier point of its line, to settle a suspected step."""

    format: Literal[1]
    against: str  # the earlier point's full name
    speed: Literal["same", "better", "worse", "unclear"]
    ratio: float  # this point's time over that one's, between `low` and `high`
    low: float
    high: float
    old_seconds: float
    threshold: float
    runs: tuple[float, ...]  # the ratio in each fresh pair of workers
    reason: str  # why it is unclear
    measured_at: str

    @property
    def new_seconds(self) -> float:
        return self.old_seconds * self.ratio


class Case(NamedTuple):
    spec: Spec
    problem: Problem
    tile: Tile | None = None  # in place of the table's, when tuning
    calls: int = 0  # how often a workload, a model or a trace makes it
    workload: tuple[str, ...] = ()  # the command line's words for the workload that it replays

    def why_not(self, device: str) -> str | None:
        """The reason to skip it, if that is known before it runs."""
        declared = self.spec.a_layout, self.spec.b_layout
        if self.spec.contiguous and self.problem.layouts and self.layouts != declared:
            return "takes only its own layouts"
        return self.spec.why_not(self.problem.shape, device)

    @property
    def layouts(self) -> tuple[str, str]:
        """Of A and B."""
        if isinstance(self.spec, ReplaySpec):
            return self.spec.product.a.layout, self.spec.product.b.layout
        letters = self.problem.layouts or letters_of(self.spec.a_layout, self.spec.b_layout)
        a, b = ("column" if letter == "t" else "row" for letter in letters)
        return a, b

    @property
    def form(self) -> "Form":
        spec, count = self.spec, self.problem.shape.count or 1
        if isinstance(spec, ReplaySpec):
            product = spec.product
            bias, grouped = product.bias is not None, product.is_grouped
        else:
            bias, grouped = bool(dict(spec.options).get("bias")), spec.leading_axis == "groups"
        batch, groups = (1, count) if grouped else (count, 1)
        return Form(spec.dtype, *self.layouts, bias, batch, groups)

    @property
    def declared(self) -> dict[str, Option]:
        spec = self.spec
        declared = {"out_dtype": spec.out_dtype, "precision": spec.precision, **dict(spec.options)}
        if isinstance(spec, ReplaySpec):
            declared["operator"] = spec.product.operator
        return declared

    @property
    def name(self) -> str:
        return f"{self.spec.name}/{self.problem}"

    @property
    def key(self) -> tuple[str, str, str]:
        return self.spec.name, self.spec.fingerprint, str(self.problem)

    @property
    def inputs_key(self) -> tuple[Problem, str]:
        """Cases that are run in this order share inputs and references with their neighbours."""
        return self.problem, self.spec.operand_format


@dataclass
class Outcome:
    """How a kernel fared, on one problem or on the probes."""

    status: Status = "pass"
    reason: str = ""
    fault: str = ""  # the kind of a failure, or what kept a skipped case from being judged
    log: str = ""
    not_probed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The call that went wrong, as `check --shapes` and `--once` take it.
    failed_shape: str = ""
    failed_layouts: str = ""

    def __post_init__(self) -> None:
        self.log = self.log[-_LOG_CHARACTERS:]

    @property
    def wrong(self) -> bool:
        return self.status in ("fail", "crashed")

    @property
    def undecided(self) -> bool:
        """It should have been judged, and could not be: for memory, its reference or our error."""
        return self.status == "skipped" and bool(self.fault)

    @property
    def outcome(self) -> dict[str, Any]:
        """The fields of Outcome alone."""
        return {item.name: getattr(self, item.name) for item in fields(Outcome)}


@dataclass
class Measurement(Outcome):
    kernel: str = ""
    fingerprint: str = ""
    problem: str = ""
    claim: str = ""
    form: Form = Form()
    # Its output's type, its precision and its options, from which the site says what it computes.
    declared: dict[str, Option] = field(default_factory=dict)
    calls: int = 0
    workload: tuple[str, ...] = ()
    accumulator_bits: int = 23  # of its fraction: float32's, or 52 for float64
    # True where a tensor core adds. None in files of the first release, which did not record it.
    accumulator_truncates: bool | None = None
    narrowing: float = 0.0  # the relative error that narrow sums may add, where they are allowed
    expected_wrong: bool = False
    # Which probes its kernel was held to. The first release stored points without them.
    probes: Literal["none", "quick", "all"] = "none"
    by_probe: bool = False  # it is wrong on a probe, and not on the case itself
    digest: str = ""  # of the output's bits
    flops: int | None = None  # 0 if not known, and None for 2·M·N·K
    errors: dict[str, float] = field(default_factory=dict)
    bits: int | None = None
    rounding: str = ""
    timer: str = ""
    samples: list[float] = field(default_factory=list)
    control: str = ""
    # If not, it computes something else and only cancels drift, so their ratio is no speed-up.
    control_is_peer: bool = True
    control_samples: list[float] = field(default_factory=list)
    bytes_moved: int = 0
    launches: list[dict[str, Any]] = field(default_factory=list)
    code: tuple[KernelCode, ...] = ()  # read only where it helps to explain a change
    launch_seconds: float | None = None
    compile_seconds: float | None = None
    stack: dict[str, Any] = field(default_factory=dict)
    measured_at: str = ""
    side_by_side: tuple[SideBySide, ...] = ()

    @classmethod
    def of(cls: type[_M], case: Case, outcome: Outcome | None = None) -> _M:
        return cls(**(outcome or Outcome()).outcome).as_of(case)

    def as_of(self: _M, case: Case) -> _M:
        return replace(
            self,
            kernel=case.spec.name,
            fingerprint=case.spec.fingerprint,
            problem=str(case.problem),
            claim=case.spec.claim,
            form=case.form,
            declared=case.declared,
            calls=case.calls,
            workload=case.workload,
            expected_wrong=str(case.problem) in case.spec.expected_wrong,
        )

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kernel, self.fingerprint, self.problem

    @property
    def shape(self) -> Shape:
        return _parse_problem(self.problem).shape

    @property
    def as_intended(self) -> bool:
        """Right, or wrong in a case that is wrong on purpose."""
        return self.status == "pass" or (self.status == "fail" and self.expected_wrong)

    @property
    def lightly_judged(self) -> bool:
        """Right as far as it was judged, which was without all of the probes."""
        return self.status == "pass" and self.probes != "all"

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
        flops = self.shape.flops if self.flops is None else self.flops
        return flops / self.time.value / 1e12 if self.time and flops else None


@dataclass
class Observed(Measurement):
    used: list[str] | None = None  # libraries and import folders, if it got far enough to tell
    tuned: dict[str, str] = field(default_factory=dict)


@dataclass
class Exported(Outcome):
    about: str = ""
    hidden: bool = False  # it is wrong, but one call on these inputs does not show it


@dataclass
class ConfigOutcome(Outcome):
    """How one configuration of a kernel fared."""

    config: str = ""


def with_probes(measurement: _M, probes: Outcome, *, quick: bool = False) -> _M:
    """A kernel that fails a probe fails on every row: the probe has the cleaner diagnosis."""
    m = replace(measurement, probes="quick" if quick else "all")
    warnings = list(dict.fromkeys([*probes.warnings, *m.warnings]))
    if m.status == "skipped" and not (m.undecided and (probes.wrong or probes.undecided)):
        return m
    if (probes.wrong and m.status != "crashed") or (probes.undecided and not m.wrong):
        m = replace(m, **probes.outcome, by_probe=probes.wrong and not m.wrong)
        m = untimed(m) if probes.undecided or probes.fault in UNTIMED_FAULTS else m
        return replace(m, warnings=warnings)
    unprobed = [f"all: {probes.reason}"] if probes.status == "skipped" else probes.not_probed
    return replace(m, not_probed=unprobed, warnings=warnings)


def untimed(measurement: _M) -> _M:
    return replace(measurement, samples=[], control_samples=[], timer="", launch_seconds=None)
