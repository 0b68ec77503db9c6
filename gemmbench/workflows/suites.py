"""The suites that a benchmark folder's modules declare with `gemmbench.Suite`."""

import runpy
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from gemmbench.model.measurement import Case
from gemmbench.model.problem import Problem
from gemmbench.model.replay import Coverage
from gemmbench.model.spec import Spec
from gemmbench.store.asv_benchmarks import Benchmark, benchmarks_of, class_name
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.workflows.cases import cases_of
from gemmbench.workflows.workload_cases import GivenWorkload

Problems = Mapping[str, tuple[Problem, ...]]  # by device. One that is left out has the defaults
Workloads = Mapping[str, GivenWorkload]  # for both devices, or for neither
Lister = Callable[[Path | None], list[Spec]]


@dataclass(frozen=True)
class DeclaredSuite:
    kernels_file: Path | None  # None for the built-in kernels
    listed: list[Spec]  # that file's kernels
    problems: Problems
    workloads: Workloads = field(default_factory=dict)
    module: str = "gemm"  # with which its benchmarks' names start

    def __post_init__(self) -> None:
        seen = set()
        for name in (class_name(spec.name) for spec in self.specs):
            if name in seen:
                raise UsageError(f"Two kernels are both {name} to asv. Rename one.")
            seen.add(name)

    @property
    def replays(self) -> bool:
        """Whether its kernels are a workload's own calls of torch."""
        return bool(self.workloads) and self.kernels_file is None

    @cached_property
    def specs(self) -> list[Spec]:
        if not self.replays:
            return self.listed
        return list({c.spec.name: c.spec for own in self._replays.values() for c in own}.values())

    def cases(self, device: str, specs: Sequence[Spec] | None = None) -> list[Case]:
        chosen, given = self.specs if specs is None else specs, self.problems.get(device, ())
        if self.replays:  # each keeps its own product, and takes the fingerprint that a line chose
            fingerprints = {spec.name: spec.fingerprint for spec in chosen}
            return [
                case._replace(spec=replace(case.spec, fingerprint=fingerprints[case.spec.name]))
                for case in self._replays[device]
                if case.spec.name in fingerprints
            ]
        if self.workloads:
            return self.workloads[device].cases(device, given, chosen)
        return cases_of(chosen, given, device, built_in=self.kernels_file is None)

    def on_any_device(self) -> "DeclaredSuite":
        """For a command that names its device, and so replays there whatever ran elsewhere."""
        moving = {device: replace(w, may_move=True) for device, w in self.workloads.items()}
        return replace(self, workloads=moving)

    def coverage(self, device: str) -> Coverage:
        if not self.workloads:
            return Coverage()
        return self.workloads[device].coverage(device, None if self.replays else self.specs)

    @cached_property
    def _replays(self) -> dict[str, list[Case]]:
        return {
            device: workload.cases(device, self.problems.get(device, ()), None)
            for device, workload in self.workloads.items()
        }

    def benchmarks(self, spec: Spec) -> list[Benchmark]:
        """With the problems of every device, so that all machines list the same."""
        problems = (str(c.problem) for device in spec.devices for c in self.cases(device, [spec]))
        return benchmarks_of(self.module, spec, list(dict.fromkeys(problems)))


# A module is the user's code and takes no arguments, so this is set while `load_suites` runs one.
_collector: ContextVar[Callable[[Path | None, Problems, Workloads], DeclaredSuite]]
_collector = ContextVar("collector")


def declare(
    kernels_file: Path | None, problems: Problems, workloads: Workloads, list_specs: Lister
) -> DeclaredSuite:
    """Called by `Suite`. Under `load_suites`, that function's lister is used instead."""
    if collect := _collector.get(None):
        return collect(kernels_file, problems, workloads)
    return DeclaredSuite(kernels_file, list_specs(kernels_file), problems, workloads)


def load_suites(folder: Path, list_specs: Lister) -> list[DeclaredSuite]:
    suites: list[DeclaredSuite] = []

    def collect(
        module: str, file: Path | None, problems: Problems, workloads: Workloads
    ) -> DeclaredSuite:
        suites.append(DeclaredSuite(file, list_specs(file), problems, workloads, module))
        return suites[-1]

    for path in sorted(folder.glob("*.py")):
        if b"gemmbench" not in path.read_bytes():
            continue  # ordinary asv benchmarks
        token = _collector.set(partial(collect, "" if path.stem == "__init__" else path.stem))
        try:
            runpy.run_path(str(path))
        except (UsageError, Unavailable):
            raise
        except Exception as error:
            raise UsageError(f"{path} does not import: {error!r}") from None
        finally:
            _collector.reset(token)
    return suites
