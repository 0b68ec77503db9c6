"""Which cases a command runs."""

from collections.abc import Iterable, Sequence

from gemmbench.model.measurement import Case
from gemmbench.model.problem import Problem
from gemmbench.model.spec import Spec
from gemmbench.support.errors import UsageError, suggest


def cases_of(
    specs: Iterable[Spec], given: Sequence[Problem], device: str, *, built_in: bool
) -> list[Case]:
    """Each kernel on the problems given or, with none, on the device's default ones."""

    def problems_of(spec: Spec) -> Sequence[Problem]:
        asked = tuple(dict.fromkeys(map(spec.problem_for, given)))
        if not spec.shapes:
            return asked or spec.default_problems(device)
        shapes = {problem.shape for problem in asked or spec.own_problems}
        own = [problem for problem in spec.own_problems if problem.shape in shapes]
        # A user's kernel is shown as skipped. A known case just stays out of the way.
        return own or (() if built_in else asked)

    return [Case(spec, problem) for spec in specs for problem in problems_of(spec)]


def matching(cases: Sequence[Case], texts: Sequence[str]) -> list[Case]:
    """The cases whose name has any of `texts`, or all of them if there are no texts."""
    for text in texts:
        if not any(text in case.name for case in cases):
            names = sorted({case.spec.name for case in cases})
            raise UsageError(f"No case here has {text!r} in its name.{suggest(text, names)}")
    return [case for case in cases if not texts or any(text in case.name for text in texts)]
