"""Saving the inputs on which a kernel fails, with what it should have given."""

from collections.abc import Iterator

import torch

from gemmbench.judge.diagnosis import passes
from gemmbench.judge.sequence import judge_case, probe_kernel
from gemmbench.judge.staging import NAN_BYTE, tensors_of
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.measurement import Case, Exported, Measurement
from gemmbench.model.problem import Problem

# A few megabytes, which can be attached to a report. One layer of a model cannot.
_SMALL = (128, 256, 1024)


def export(
    tested: KernelUnderTest,
    problem: Problem,
    path: str,
    packed: bool,
    wrong: bool,
    shrink: bool = False,
) -> Exported:
    """The first inputs that show the fault, and otherwise the case's own."""
    case = Case(tested.spec, problem)
    own = tested.random_trial(case.problem)
    # Before the kernel runs, since it may take the process with it.
    _save(tested, own, None, path, packed)
    for staged, trial in _suspects(tested, case, own, shrink) if wrong else ():
        if not passes(staged, trial):
            _save(staged, trial, NAN_BYTE, path, packed)
            return Exported(about=trial.note)
    return Exported(about=own.note, hidden=wrong)


def _suspects(
    tested: KernelUnderTest, case: Case, own: Trial, shrink: bool
) -> Iterator[tuple[KernelUnderTest, Trial]]:
    small = tested.fit(*map(min, own.shape, _SMALL))
    if shrink and not tested.spec.why_not(small, tested.device):
        yield tested, tested.random_trial(case.problem._replace(shape=small))
    yield tested, own
    judged = Measurement.of(case)
    judge_case(tested, case.problem, judged, thorough=True)
    if not judged.wrong:
        probe_kernel(tested)
    if blamed := tested.seen.blamed:
        yield tested.in_layouts(blamed[1]), blamed[0]


def _save(
    tested: KernelUnderTest, trial: Trial, guard: int | None, path: str, packed: bool
) -> None:
    operands = tensors_of(tested.stage(trial, guard))
    inputs = list(tested.kernel.prepared(operands) if packed else operands)
    dtype = tested.operation.output.dtype
    due = trial.expected
    expected = {"expected": due.value, "budget": due.budget, "keeps_infinity": due.keeps_infinity}
    if "out" in trial.operands:  # what the output holds before the call
        expected["out"] = trial.operands["out"]
    torch.save({"format": 1, "inputs": inputs, "dtype": dtype, **expected}, path)
