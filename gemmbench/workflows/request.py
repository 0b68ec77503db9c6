"""The options that the measuring commands share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.model.problem import Problem
from gemmbench.model.replay import Coverage
from gemmbench.model.spec import Spec
from gemmbench.stacks.install import stack_with
from gemmbench.stacks.lines import require_line
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.stack import choose_device, why_torch_will_not_do
from gemmbench.support.errors import Unavailable
from gemmbench.worker.client import DEFAULT_TIMEOUT, Options
from gemmbench.worker.runner import Runner
from gemmbench.workflows.cases import cases_of, matching
from gemmbench.workflows.named_packages import packages_named
from gemmbench.workflows.workload_cases import GivenWorkload


@dataclass(frozen=True)
class Request:
    match: tuple[str, ...] = ()
    kernels_file: Path | None = None
    problems: tuple[Problem, ...] = ()
    device: str | None = None
    timeout: float = DEFAULT_TIMEOUT
    json: Path | None = None
    points: tuple[Point, ...] = ()
    seed: int = 0
    quick: bool = False
    repo: str | None = None
    build: str | None = None
    # How often a model or a trace runs each problem. Empty for plain shapes.
    counts: dict[Problem, int] = field(default_factory=dict)
    workload: GivenWorkload | None = None

    @property
    def chosen_device(self) -> str:
        return choose_device(self.device, self.points[0].line if len(self.points) == 1 else None)

    def runner(self) -> Runner:
        require_device(self.chosen_device)
        options = Options(
            self.chosen_device, self.kernels_file, self.timeout, self.seed, self.quick
        )
        for point in self.points:
            require_line(point.line, packages_named(None, self.kernels_file))
        return Runner(stack_with(self.points, device=options.device), options)

    def cases(self, specs: Sequence[Spec]) -> list[Case]:
        built_in, device = self.kernels_file is None, self.chosen_device
        if self.workload:
            cases = self.workload.cases(device, self.problems, None if built_in else specs)
        else:
            cases = cases_of(specs, self.problems, device, built_in=built_in)
            cases = [case._replace(calls=self.counts.get(case.problem, 0)) for case in cases]
        return matching(cases, self.match)

    def coverage(self, specs: Sequence[Spec]) -> Coverage:
        if self.workload:
            return self.workload.coverage(self.chosen_device, specs if self.kernels_file else None)
        return Coverage(len(self.counts))


def require_device(device: str) -> None:
    if reason := why_torch_will_not_do():
        raise Unavailable(reason)
    if device == "cuda" and find_gpu() is None:
        raise Unavailable("this needs an NVIDIA GPU, and none was found")
