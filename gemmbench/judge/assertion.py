"""The judge of `gemmbench check`, as one function for a test suite."""

from collections.abc import Callable, Sequence
from typing import Any

from gemmbench.kernels.kernel import Kernel, kernel
from gemmbench.model.measurement import Case, Measurement, Outcome
from gemmbench.model.problem import DEFAULT_PROBLEMS, parse_problems
from gemmbench.support.errors import Unsupported


def assert_correct(
    function: Callable[..., Any],
    shapes: Sequence[str | tuple[int, int, int]] = (),
    *,
    device: str | None = None,
    seed: int = 0,
    **declared: Any,
) -> None:
    """Raises AssertionError, with the diagnosis, unless the kernel is as accurate as it claims.

    `function` is a kernel, or a plain function with `@gemmbench.kernel`'s arguments as keywords.
    It runs in this process and is not timed. A kernel that could be judged on no shape fails.
    """
    __tracebackhide__ = True
    import torch

    from gemmbench.judge.sequence import judge_case, probe_kernel
    from gemmbench.judge.under_test import KernelUnderTest

    if isinstance(function, Kernel) and declared:
        raise TypeError(f"{function.spec.name} is already declared: drop {', '.join(declared)}")
    judged = function if isinstance(function, Kernel) else kernel(**declared)(function)
    spec = judged.spec
    device = device or ("cuda" if torch.cuda.is_available() and "cuda" in spec.devices else "cpu")
    listed = [shapes] if isinstance(shapes, str) else shapes
    texts = (shape if isinstance(shape, str) else "x".join(map(str, shape)) for shape in listed)
    problems = parse_problems(*texts) or spec.own_problems or DEFAULT_PROBLEMS[device]
    subject = KernelUnderTest(judged, device, seed)

    def require(outcome: Outcome) -> None:
        __tracebackhide__ = True
        if outcome.wrong:
            raise AssertionError(f"{spec.name} [{outcome.fault}]: {outcome.reason}")

    require(probe_kernel(subject))
    skipped = []
    for problem in problems:
        measurement = Measurement.of(Case(spec, problem))
        try:
            judge_case(subject, problem, measurement, thorough=True)
        except Unsupported as reason:
            skipped.append(str(reason))
        require(measurement)
    if len(skipped) == len(problems):
        raise AssertionError(f"{spec.name} ran on none of the shapes ({skipped[0]}). Pass some.")
