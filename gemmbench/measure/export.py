"""Saving the inputs on which a kernel fails, with what it should have given."""

import contextlib
from dataclasses import dataclass

import torch

from gemmbench.measure.judge import judge_case, probe_kernel
from gemmbench.measure.record import Case, Measurement, Outcome
from gemmbench.measure.staging import tensors_of
from gemmbench.measure.subject import Fault, Subject, Trial
from gemmbench.problems.problem import Problem


@dataclass
class Exported(Outcome):
    about: str = ""


def export(subject: Subject, problem: str, path: str, packed: bool, wrong: bool) -> Exported:
    """The case's own inputs if they show the fault, and otherwise those of the probe that does."""
    case = Case(subject.spec, Problem.parse(problem))
    own = subject.random_trial(case.problem)
    # Before the kernel runs, since it may take the process with it.
    _save(subject, own, tensors_of(subject.stage(own, None)), path, packed)
    with contextlib.suppress(Fault):
        if wrong and own.expected.holds(subject.run(own)):
            judged = Measurement.of(case)
            judge_case(subject, case.problem, judged, thorough=True)
            if (judged.wrong or probe_kernel(subject).wrong) and subject.last_call:
                _save(subject, *subject.last_call[0], path, packed)
                return Exported(about=subject.last_call[0][0].note)
    return Exported(about=own.note)


def _save(
    subject: Subject, trial: Trial, operands: tuple[object, ...], path: str, packed: bool
) -> None:
    inputs = list(subject.kernel.prepared(operands) if packed else operands)
    dtype = getattr(torch, subject.spec.out_dtype)
    expected = {"expected": trial.expected.value, "budget": trial.expected.budget}
    torch.save({"format": 1, "inputs": inputs, "dtype": dtype, **expected}, path)
