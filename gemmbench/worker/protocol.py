"""What a parent and its worker say to each other.

Requests are pickled, since a worker may have no library to validate them. Replies are JSON lines,
which the parent validates, since a worker runs a user's code.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from gemmbench.model.code import Binaries
from gemmbench.model.config import Config
from gemmbench.model.layout import Layout
from gemmbench.model.measurement import Case, Exported, Measurement, Observed, Outcome, Tile
from gemmbench.model.problem import Problem, Shape
from gemmbench.model.replay import ReplaySpec
from gemmbench.model.spec import Spec

PICKLE_PROTOCOL = 5  # a worker may run on another Python
_Reply = TypeVar("_Reply", bound=Outcome)


@dataclass(frozen=True)
class Start:
    paths: list[str]
    stand_ins: dict[str, str]  # for each work tree, the folder that holds the point's commit
    device: str
    kernels_file: str | None
    seed: int
    load: list[str]  # the lines and packages whose origin and use are reported


@dataclass
class Introduction:
    """The libraries that a worker really loaded, where from, and its kernels."""

    versions: dict[str, str] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    specs: list[Spec] = field(default_factory=list)
    details: dict[str, str] = field(default_factory=dict)
    triton_pin: str | None = None
    # In place of all those, if it cannot start.
    usage_error: str = ""
    error: str = ""


@dataclass
class Probed(Outcome):
    at: list[Shape] | None = None  # the timed shapes, for a kernel that was probed at only those
    files: dict[str, str] = field(default_factory=dict)  # each that the worker read, and its state


@dataclass
class Configs(Outcome):
    configs: list[Config] = field(default_factory=list)


@dataclass
class Held(Outcome):
    timer: str = ""
    calls: int = 0
    launches: list[dict[str, Any]] = field(default_factory=list)
    used: list[str] = field(default_factory=list)
    tuned: dict[str, str] = field(default_factory=dict)


@dataclass
class Located(Outcome):
    binaries: Binaries = field(default_factory=Binaries)


@dataclass
class Sampled(Outcome):
    seconds: float = 0.0


@dataclass(frozen=True)
class Target:
    """The kernel that a request is about."""

    kernel: str
    tile: Tile | None = None
    config: Config | None = None
    layouts: tuple[str, str] | None = None  # of A and B, in place of the declared ones
    replay: ReplaySpec | None = None  # from which the worker makes a kernel that it lacks

    @classmethod
    def of(cls, case: Case, config: Config | None = None) -> "Target":
        if isinstance(case.spec, ReplaySpec):
            return cls(case.spec.name, replay=case.spec)
        return cls(
            case.spec.name, case.tile, config, case.layouts if case.problem.layouts else None
        )


class Request(Generic[_Reply]):
    reply: ClassVar[type[Outcome]] = Outcome
    # Whether a failure is asked for again in a fresh worker. Not if it needs an earlier request.
    can_repeat: ClassVar[bool] = True


@dataclass(frozen=True)
class Probe(Request[Probed]):
    reply = Probed
    timed: tuple[Shape, ...]
    index_limit: int | None = None
    quick: bool = False


@dataclass(frozen=True)
class ListConfigs(Request[Configs]):
    reply = Configs
    shapes: tuple[Shape, ...]


@dataclass(frozen=True)
class Judge(Request[Observed]):
    reply = Observed
    problem: Problem
    thorough: bool = True


@dataclass(frozen=True)
class Measure(Request[Measurement]):
    reply = Measurement
    problem: Problem
    thorough: bool
    torch_varies: bool
    effort: int  # 0 leaves it untimed
    time_compile: bool


@dataclass(frozen=True)
class Survey(Request[Measurement]):
    """A quick time for the target's tile, in a search."""

    reply = Measurement
    problem: Problem


@dataclass(frozen=True)
class CallOnce(Request[Measurement]):
    reply, can_repeat = Measurement, False
    problem: Problem
    layouts: dict[str, Layout]


@dataclass(frozen=True)
class Hold(Request[Held]):
    """`calls` and `graph` are the other side's, so that both are timed the same way."""

    reply = Held
    problem: Problem
    calls: int
    graph: bool


class Sample(Request[Sampled]):
    """Of the case that is held."""

    reply, can_repeat = Sampled, False


@dataclass(frozen=True)
class JudgeTimedCalls(Request[Outcome]):
    """Of the case that is held, once its samples are taken."""

    can_repeat = False
    seconds: float


@dataclass(frozen=True)
class Export(Request[Exported]):
    reply = Exported
    problem: Problem
    path: str
    packed: bool
    wrong: bool
    shrink: bool


@dataclass(frozen=True)
class FindBinaries(Request[Located]):
    reply, can_repeat = Located, False
    problem: Problem


@dataclass(frozen=True)
class Warm(Request[Outcome]):
    """Calls the kernel once, so that it compiles."""

    can_repeat = False
    problem: Problem


@dataclass(frozen=True)
class WarmLayouts(Request[Outcome]):
    """Calls the kernel in every `parts`-th layout that the probes will try, so that it compiles."""

    can_repeat = False
    part: int
    parts: int


class Preload(Request[Outcome]):
    can_repeat = False


@dataclass
class Answer:
    reply: dict[str, Any]
    broken: bool = False  # no more can be asked of this worker
    tainted: bool = False  # no other kernel may run in it
