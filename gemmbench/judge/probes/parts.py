"""Running the probes that a format and an operation bring for their own parts."""

from collections.abc import Callable, Iterable

from gemmbench.formats.base.probes import Evidence, Operands, Probe
from gemmbench.judge.diagnosis import Mismatch, passes, verify
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape


def probe_codes(tested: KernelUnderTest, shape: Shape) -> None:
    if tested.operation.uses_format:
        _run_formats(tested, shape, tested.format.code_probes(tested.draws("codes", shape), shape))


def probe_scales(tested: KernelUnderTest, shape: Shape) -> None:
    """Other exact probes leave scales and the like neutral, so a path that forgets them passes."""
    if tested.operation.uses_format:
        _run_formats(
            tested, shape, tested.format.scale_probes(tested.draws("scales", shape), shape)
        )
    for probe in tested.operation.probes(tested.draws("operation", shape), shape):
        _run(tested, probe, lambda operands: tested.budget_trial(shape, operands))


def _run_formats(tested: KernelUnderTest, shape: Shape, probes: Iterable[Probe]) -> None:
    def exact(stored: Operands) -> Trial:
        return tested.exact_trial(shape, stored)

    def inexact(stored: Operands) -> Trial:
        return tested.budget_trial(shape, tested.operation.showing(stored, shape).operands)

    for probe in probes:
        _run(tested, probe, exact if probe.exact else inexact)


def _run(tested: KernelUnderTest, probe: Probe, trial_of: Callable[[Operands], Trial]) -> None:
    def explain(mismatch: Mismatch) -> Fault | None:
        out, wrong, where, example = mismatch.out, mismatch.wrong, mismatch.where, mismatch.example
        return probe.explain(
            Evidence(out.double(), wrong, where, example, lambda o: passes(tested, trial_of(o)))
        )

    trial = trial_of(probe.operands)
    out = verify(tested, trial, explain)
    if probe.inspect and (fault := probe.inspect(out.double(), trial.expected.value)):
        tested.blame(trial)
        raise fault
