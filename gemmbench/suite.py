"""Which cases are tracked."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from gemmbench.errors import UsageError, suggest
from gemmbench.kernels.spec import Spec
from gemmbench.measure.record import Case
from gemmbench.problems.problem import DEFAULT_PROBLEMS, Problem, parse_problems


class Suite:
    """The built-in kernels, or a file's, on shapes for each device.

    In a module of asv's benchmark folder: `globals().update(Suite().benchmarks())`.
    """

    def __init__(
        self,
        kernels: str | os.PathLike[str] | None = None,
        *,
        gpu_shapes: Sequence[str] | None = None,
        cpu_shapes: Sequence[str] | None = None,
    ) -> None:
        self._kernels_file = Path(kernels).resolve() if kernels else None
        given = {"cuda": gpu_shapes, "cpu": cpu_shapes}
        self._problems = {
            device: parse_problems(*texts) for device, texts in given.items() if texts
        }

    def benchmarks(self) -> dict[str, type]:
        """One asv benchmark class for each kernel, the same on every machine."""
        from gemmbench.asv_plugin.benchmarks import benchmark_classes

        return benchmark_classes(Tracked(self._kernels_file, self._problems))


class Tracked:
    """What a Suite holds, without the promise of a public interface."""

    def __init__(self, kernels_file: Path | None, problems: dict[str, tuple[Problem, ...]]) -> None:
        self.kernels_file, self._problems = kernels_file, problems

    @cached_property
    def specs(self) -> list[Spec]:
        from gemmbench.measure.listing import list_specs

        return list_specs(self.kernels_file)

    def cases(self, device: str, specs: Iterable[Spec] | None = None) -> list[Case]:
        return [
            Case(spec, problem)
            for spec in (self.specs if specs is None else specs)
            for problem in self.problems_of(spec, device)
        ]

    def problems_of(self, spec: Spec, device: str) -> tuple[Problem, ...]:
        given = self._problems.get(device)
        if not spec.shapes:
            return given or DEFAULT_PROBLEMS[device]
        shapes = {problem.shape for problem in given or spec.own_problems}
        own = tuple(problem for problem in spec.own_problems if problem.shape in shapes)
        # A user's kernel is shown as skipped. A known case just stays out of the way.
        return own or (given if given and self.kernels_file else ())


def matching(cases: Sequence[Case], texts: Sequence[str]) -> list[Case]:
    """The cases whose name has any of `texts`, or all of them if there are no texts."""
    for text in texts:
        if not any(text in case.name for case in cases):
            names = sorted({case.spec.name for case in cases})
            raise UsageError(f"No case here has {text!r} in its name.{suggest(text, names)}")
    return [case for case in cases if not texts or any(text in case.name for text in texts)]
