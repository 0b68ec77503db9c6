"""Timing one of the thousands of tiles that a search tries, in a tenth of the usual time.

Only the timed output is judged, on random inputs. A winner meets the whole judge in `check`.
"""

from functools import partial

from gemmbench.judge import memory
from gemmbench.judge.probes.random_inputs import judge_random
from gemmbench.judge.sequence import recording
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.problem import Problem
from gemmbench.timing.measure import measure_case
from gemmbench.timing.rounds import in_turns
from gemmbench.timing.samplers import GpuSampler
from gemmbench.timing.timer import control_sampler, take_samples

_ROUNDS, _ENOUGH_SECONDS = 3, 0.01


def survey_tile(tested: KernelUnderTest, problem: Problem) -> Measurement:
    if not memory.has_room_to_judge(tested.spec, problem.shape, tested.device):
        return measure_case(tested, problem, thorough=False)
    m = Measurement.of(Case(tested.spec, problem))
    trial = tested.random_trial(problem)
    with recording(tested, m):
        own = GpuSampler(tested, trial)
        own.capture()
        key = "control", tested.spec.name
        control = tested.reuse(trial.shape, key, lambda: control_sampler(tested, trial, False, []))
        samplers = [own, control] if control else [own]
        m.samples, m.control_samples = in_turns(
            range(len(samplers)),
            partial(take_samples, samplers),
            lambda samples, seconds: len(samples[0]) >= _ROUNDS or seconds > _ENOUGH_SECONDS,
        )
        out = tested.outputs(own.results[own.last], own.sets[own.last].placed, trial)[0]
        judge_random(tested, trial, out)
    return m
