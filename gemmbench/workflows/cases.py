"""Which cases a command runs."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from gemmbench.model.measurement import Case
from gemmbench.model.problem import DEFAULT_PROBLEMS, Problem
from gemmbench.model.spec import Spec
from gemmbench.support.errors import UsageError, suggest


class Tracked:
    """What a Suite holds, without the promise of a public interface."""

    def __init__(self, kernels_file: Path | None, problems: dict[str, tuple[Problem, ...]]) -> None:
        self.kernels_file, self._problems = kernels_file, problems

    @cached_property
    def specs(self) -> list[Spec]:
        from gemmbench.worker.listing import list_specs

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
