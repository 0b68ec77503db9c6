"""A worker's part in a comparison: judging a case, holding it ready, and timing it when asked."""

import sys
from dataclasses import dataclass, field

import numpy
import torch
from torch import Tensor

from gemmbench.judge.sequence import judge_case
from gemmbench.judge.under_test import Fault, KernelUnderTest
from gemmbench.model.measurement import Case, Observed, Outcome
from gemmbench.model.problem import Problem
from gemmbench.timing.samplers import Sampler
from gemmbench.timing.timer import checked_sampler
from gemmbench.worker import usage

_MIXER = 6364136223846793005  # odd, so that every position weighs differently


@dataclass
class Held(Outcome):
    timer: str = ""
    calls: int = 0
    launches: list[dict[str, object]] = field(default_factory=list)
    used: list[str] = field(default_factory=list)
    tuned: dict[str, str] = field(default_factory=dict)


@dataclass
class Sample(Outcome):
    seconds: float = 0.0


class Holder:
    def __init__(self) -> None:
        self._sampler: Sampler | None = None

    def release(self) -> None:
        self._sampler = None

    def judge(self, subject: KernelUnderTest, problem: str) -> Observed:
        case = Case(subject.spec, Problem.parse(problem))
        observed = Observed.of(case)
        trial = judge_case(subject, case.problem, observed, thorough=True)
        if not observed.wrong and subject.spec.deterministic:
            try:
                observed.digest = _digest(subject.run(trial))
            except Fault as fault:
                observed.status, observed.fault, observed.reason = "fail", fault.kind, str(fault)
        return observed

    def hold(self, subject: KernelUnderTest, problem: str, calls: int, graph: bool) -> Held:
        """`calls` and `graph` are the other side's, so that both are timed the same way."""
        trial = subject.random_trial(Problem.parse(problem))
        sampler = checked_sampler(subject, trial, like=calls, graph=graph)
        with sampler.calling(), usage.watched() as seen:
            sampler.call()
            subject.synchronise()
        used = seen.libraries(sampler.launches, [path for path in sys.path if path])
        if any(isinstance(argument, numpy.ndarray) for argument in sampler.arguments):
            used.append("numpy")
        self._sampler = sampler
        return Held(
            timer=sampler.label,
            calls=sampler.calls,
            launches=sampler.launches,
            used=used,
            tuned=seen.tuned,
        )

    def sample(self, subject: KernelUnderTest) -> Sample:
        assert self._sampler is not None
        with self._sampler.calling():
            return Sample(seconds=self._sampler.start()())


def _digest(out: Tensor) -> str:
    words = out.reshape(-1).view(torch.int16 if out.element_size() > 1 else torch.int8).long()
    weights = torch.arange(1, 2 * len(words), 2, device=out.device) * _MIXER
    return f"{int((words * weights).sum()) % 2**64:016x}"
