"""The suites that a benchmark folder's modules declare with `gemmbench.Suite`."""

import runpy
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gemmbench.model.measurement import Case
from gemmbench.model.problem import Problem
from gemmbench.model.spec import Spec
from gemmbench.store.asv_benchmarks import Benchmark, benchmarks_of, class_name
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.workflows.cases import cases_of

Problems = Mapping[str, tuple[Problem, ...]]  # by device. One that is left out has the defaults
Lister = Callable[[Path | None], list[Spec]]


@dataclass(frozen=True)
class DeclaredSuite:
    kernels_file: Path | None  # None for the built-in kernels
    specs: list[Spec]
    problems: Problems
    module: str = "gemm"  # with which its benchmarks' names start

    def __post_init__(self) -> None:
        seen = set()
        for name in (class_name(spec.name) for spec in self.specs):
            if name in seen:
                raise UsageError(f"Two kernels are both {name} to asv. Rename one.")
            seen.add(name)

    def cases(self, device: str, specs: Iterable[Spec] | None = None) -> list[Case]:
        chosen, given = self.specs if specs is None else specs, self.problems.get(device, ())
        return cases_of(chosen, given, device, built_in=self.kernels_file is None)

    def benchmarks(self, spec: Spec) -> list[Benchmark]:
        """With the problems of every device, so that all machines list the same."""
        problems = (str(c.problem) for device in spec.devices for c in self.cases(device, [spec]))
        return benchmarks_of(self.module, spec, list(dict.fromkeys(problems)))


# A module is the user's code and takes no arguments, so this is set while `load_suites` runs one.
_collector: ContextVar[Callable[[Path | None, Problems], DeclaredSuite]] = ContextVar("collector")


def declare(kernels_file: Path | None, problems: Problems, list_specs: Lister) -> DeclaredSuite:
    """Called by `Suite`. Under `load_suites`, that function's lister is used instead."""
    if collect := _collector.get(None):
        return collect(kernels_file, problems)
    return DeclaredSuite(kernels_file, list_specs(kernels_file), problems)


def load_suites(folder: Path, list_specs: Lister) -> list[DeclaredSuite]:
    suites: list[DeclaredSuite] = []

    def collect(module: str, kernels_file: Path | None, problems: Problems) -> DeclaredSuite:
        suites.append(DeclaredSuite(kernels_file, list_specs(kernels_file), problems, module))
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
