"""Running the probes that a format and an operation bring for their own parts."""

import functools
from collections.abc import Callable, Iterable

from gemmbench.formats.base.probes import Operands, Probe
from gemmbench.judge.diagnosis import Mismatch, evidence, verify
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape


def probe_codes(tested: KernelUnderTest, shape: Shape) -> None:
    if tested.operation.uses_format:
        _run_each(tested, shape, tested.format.code_probes(tested.draws("codes", shape), shape))


def probe_scales(tested: KernelUnderTest, shape: Shape) -> None:
    """Other exact probes leave scales and the like neutral, so a path that forgets them passes."""
    if tested.operation.uses_format:
        _run_each(tested, shape, tested.format.scale_probes(tested.draws("scales", shape), shape))
    _run_each(tested, shape, tested.operation.probes(tested.draws("operation", shape), shape))


def probe_range_of_scales(tested: KernelUnderTest, shape: Shape) -> None:
    draws, operation = tested.draws("range of scales", shape), tested.operation
    if operation.uses_format:
        _run_each(tested, shape, tested.format.range_probes(draws, shape, operation.output))
    _run_each(tested, shape, operation.range_probes(draws, shape))


def _run_each(tested: KernelUnderTest, shape: Shape, probes: Iterable[Probe]) -> None:
    def inexact(stored: Operands) -> Trial:
        return tested.budget_trial(shape, tested.operation.showing(stored, shape).operands)

    for probe in probes:
        if tested.spec.special_values or not probe.special:
            _run(
                tested,
                probe,
                functools.partial(tested.exact_trial, shape) if probe.exact else inexact,
            )


def _run(tested: KernelUnderTest, probe: Probe, trial_of: Callable[[Operands], Trial]) -> None:
    def explain(mismatch: Mismatch) -> Fault | None:
        return probe.explain(evidence(tested, mismatch, trial_of))

    trial = trial_of(probe.operands)
    out = verify(tested, trial, explain)
    if probe.inspect and (fault := probe.inspect(out.double(), trial.expected.value)):
        tested.blame(trial)
        raise fault
