"""The judge of `gemmbench check`, as one function for a test suite."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from gemmbench.judge.sanitizer import with_sanitizer
from gemmbench.kernels.kernel import Kernel, kernel
from gemmbench.model.faults import KernelRaised, Undecided
from gemmbench.model.measurement import Case, Measurement, Outcome
from gemmbench.model.problem import Problem, parse_problems
from gemmbench.support.errors import Unsupported


def assert_correct(
    function: Callable[..., Any],
    shapes: Sequence[str | tuple[int, ...]] = (),
    *,
    device: str | None = None,
    seed: int = 0,
    **declared: Any,
) -> None:
    """Raises AssertionError, with the diagnosis, unless the kernel is as accurate as it claims.

    `function` is a kernel, or a plain function with `@gemmbench.kernel`'s arguments as keywords.
    It runs in this process and is not timed. A kernel that could be judged on no shape fails,
    but under pytest one that needs an absent GPU is skipped.
    """
    __tracebackhide__ = True
    import torch

    if isinstance(function, Kernel) and declared:
        raise TypeError(f"{function.spec.name} is already declared: drop {', '.join(declared)}")
    judged = function if isinstance(function, Kernel) else kernel(**declared)(function)
    spec, has_gpu = judged.spec, torch.cuda.is_available()
    device = device or (
        "cuda" if "cuda" in spec.devices and (has_gpu or "cpu" not in spec.devices) else "cpu"
    )
    if device == "cuda" and not has_gpu:
        if "PYTEST_CURRENT_TEST" in os.environ and "pytest" in sys.modules:
            sys.modules["pytest"].skip(f"{spec.name} needs a GPU")
        raise AssertionError(f"{spec.name} needs a GPU, and torch sees none.")
    listed = [shapes] if isinstance(shapes, str) else shapes
    texts = (shape if isinstance(shape, str) else "x".join(map(str, shape)) for shape in listed)
    problems = tuple(map(spec.problem_for, parse_problems(*texts)))
    problems = problems or spec.own_problems or spec.default_problems(device)
    try:
        _judge(judged, problems, device, seed)
    except Undecided as reason:
        raise AssertionError(f"{spec.name} could not be judged: {reason}") from reason.__cause__
    except KernelRaised as raised:
        assert raised.__cause__ is not None
        raise raised.__cause__ from None


def _judge(judged: Kernel, problems: Sequence[Problem], device: str, seed: int) -> None:
    __tracebackhide__ = True
    from gemmbench.judge import compiled
    from gemmbench.judge.sequence import judge_case, probe_kernel
    from gemmbench.judge.under_test import KernelUnderTest

    spec, skipped = judged.spec, []

    def require(outcome: Outcome) -> None:
        __tracebackhide__ = True
        if outcome.wrong:
            reason = with_sanitizer(outcome, sys.orig_argv) if device == "cuda" else outcome.reason
            raise AssertionError(f"{spec.name} [{outcome.fault}]: {reason}")

    with compiled.own_session():
        timed = [problem.shape for problem in problems]
        require(probe_kernel(KernelUnderTest(judged, device, seed), timed=timed))
        for problem in problems:
            compiled.begin((spec.name, problem.shape))
            measurement = Measurement.of(Case(spec, problem))
            try:
                judge_case(
                    KernelUnderTest(judged, device, seed), problem, measurement, thorough=True
                )
            except Unsupported as reason:
                skipped.append(str(reason))
            require(measurement)
    if len(skipped) == len(problems):
        raise AssertionError(f"{spec.name} ran on none of the shapes ({skipped[0]}). Pass some.")
