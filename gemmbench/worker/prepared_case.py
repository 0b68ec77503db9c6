"""A worker's part in a comparison: holding a case ready, and timing it when asked."""

import sys

import numpy

from gemmbench.judge.sequence import trial_to_time
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Undecided
from gemmbench.model.measurement import Outcome
from gemmbench.timing import timed_outputs
from gemmbench.timing.timer import require_possible_rate, sampler_for
from gemmbench.worker import usage
from gemmbench.worker.protocol import Held, Hold, Sampled


class PreparedCase:
    def __init__(self, tested: KernelUnderTest, request: Hold) -> None:
        if (trial := trial_to_time(tested, request.problem)) is None:
            raise Undecided("memory", f"there is no room to time it at {request.problem.shape}")
        if not trial.tiled:
            tested.find_outputs(trial.shape)
        self._wrong = bool(tested.spec.expected_wrong)
        self._sampler = sampler_for(
            tested, trial, wrong=self._wrong, like=request.calls, graph=request.graph
        )

    def describe(self) -> Held:
        sampler = self._sampler
        tested, trial, seen = sampler.tested, sampler.trial, usage.Usage()
        if tested.kernel.prepare and not trial.tiled:  # a library may only pack the weights
            placed = tested.stage(trial, None)
            with usage.watched(seen):
                tested.prepare(trial, placed)
        with sampler.calling(), usage.watched(seen):
            sampler.call()
            sampler.tested.synchronise()
        used = seen.libraries(sampler.launches, [path for path in sys.path if path])
        if any(isinstance(argument, numpy.ndarray) for argument in sampler.sets[0].arguments):
            used.append("numpy")
        return Held(
            warnings=sampler.warnings,
            timer=sampler.label,
            calls=sampler.calls,
            launches=sampler.launches,
            used=used,
            tuned=seen.tuned,
        )

    def sample(self) -> Sampled:
        with self._sampler.calling():
            return Sampled(seconds=self._sampler.start()())

    def judge_timed_calls(self, seconds: float) -> Outcome:
        require_possible_rate(self._sampler.tested, self._sampler.trial, seconds)
        if not self._wrong:
            timed_outputs.require_right(self._sampler)
        return Outcome()
