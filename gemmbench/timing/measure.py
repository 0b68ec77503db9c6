"""Judging a case, and then timing it unless its fault would make the time meaningless."""

from dataclasses import replace

from gemmbench.judge.sequence import judge_case, recording
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.measurement import UNTIMED_FAULTS, Case, Measurement, Outcome, untimed
from gemmbench.model.problem import Problem
from gemmbench.timing.compile_time import cold_compile_seconds
from gemmbench.timing.timer import time_case


def measure_case(
    tested: KernelUnderTest,
    problem: Problem,
    *,
    thorough: bool = True,
    torch_varies: bool = False,
    effort: int = 1,
    time_compile: bool = False,
) -> Measurement:
    """An `effort` of 0 leaves it untimed."""
    m = Measurement.of(Case(tested.spec, problem))
    trial = judge_case(tested, problem, m, thorough=thorough)
    if trial is None and not m.wrong:
        m.warnings.append(f"There is no room to time it at {problem.shape}.")
    if trial is None or not effort or m.fault in UNTIMED_FAULTS:
        return m
    tested.blame(trial)
    with recording(tested, timed := Outcome(warnings=m.warnings)):
        time_case(tested, trial, m, torch_varies=torch_varies, effort=effort)
    if timed.wrong:
        return untimed(m if m.wrong else replace(m, **timed.outcome))  # the first fault is plainer
    if time_compile:
        m.compile_seconds = cold_compile_seconds(tested, trial)
    return m
