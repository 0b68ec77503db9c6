"""Saving the inputs on which a kernel fails, with what it should have given."""

from collections.abc import Iterator
from dataclasses import replace

import torch

from gemmbench.judge.diagnosis import passes
from gemmbench.judge.sequence import judge_case, probe_kernel
from gemmbench.judge.staging import NAN_BYTE, tensors_of
from gemmbench.judge.under_test import KernelUnderTest, Trial
from gemmbench.model.measurement import Case, Exported, Measurement
from gemmbench.model.problem import Problem

# A few megabytes, which can be attached to a report. One layer of a model cannot.
_SMALL = (128, 256, 1024)


def export(
    subject: KernelUnderTest,
    problem: str,
    path: str,
    packed: bool,
    wrong: bool,
    shrink: bool = False,
) -> Exported:
    """The first inputs that show the fault, and otherwise the case's own."""
    case = Case(subject.spec, Problem.parse(problem))
    own = subject.random_trial(case.problem)
    # Before the kernel runs, since it may take the process with it.
    _save(subject, own, None, path, packed)
    for staged, trial in _suspects(subject, case, own, shrink) if wrong else ():
        if not passes(staged, trial):
            _save(staged, trial, NAN_BYTE, path, packed)
            return Exported(about=trial.note)
    return Exported(about=own.note, hidden=wrong)


def _suspects(
    subject: KernelUnderTest, case: Case, own: Trial, shrink: bool
) -> Iterator[tuple[KernelUnderTest, Trial]]:
    small = subject.fit(*map(min, own.shape, _SMALL))
    if shrink and not subject.spec.why_not(small, subject.device):
        yield subject, subject.random_trial(case.problem._replace(shape=small))
    yield subject, own
    judged = Measurement.of(case)
    judge_case(subject, case.problem, judged, thorough=True)
    if not judged.wrong:
        probe_kernel(subject)
    for trial, layouts in subject.blamed[:]:
        yield replace(subject, layouts=layouts), trial


def _save(
    subject: KernelUnderTest, trial: Trial, guard: int | None, path: str, packed: bool
) -> None:
    operands = tensors_of(subject.stage(trial, guard))
    inputs = list(subject.kernel.prepared(operands) if packed else operands)
    dtype = getattr(torch, subject.spec.out_dtype)
    expected = {"expected": trial.expected.value, "budget": trial.expected.budget}
    torch.save({"format": 1, "inputs": inputs, "dtype": dtype, **expected}, path)
