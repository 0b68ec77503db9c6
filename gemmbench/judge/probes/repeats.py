"""Probes of what one call leaves for the next: stale results and races."""

import time
from typing import Any

from torch import Tensor

from gemmbench.formats.operands import exact_operands, matrices
from gemmbench.judge import budget
from gemmbench.judge.diagnosis import RACE_ADVICE, judge, locate, passes
from gemmbench.judge.staging import Placed, raw, same_bits
from gemmbench.judge.under_test import Fault, KernelUnderTest, Trial
from gemmbench.model.problem import Problem, Shape

_FEWEST_REPEATS, _MOST_REPEATS, _REPEAT_SECONDS = 50, 200, 1.0


def probe_staleness(subject: KernelUnderTest, shape: Shape) -> None:
    """Calls twice, with new values in the same memory. Other faults are left to other probes."""
    first, second = (subject.plain_trial(shape, variant) for variant in (1, 2))
    placed = subject.stage(first)
    before = subject.run(first, placed)
    after = _run_in_place(subject, second, placed)
    if second.expected.holds(after):
        if not first.expected.holds(before) and passes(subject, first):
            judge(subject, first, before)
        return
    echoes = first.expected.holds(after) and not same_bits(
        first.expected.value, second.expected.value
    )
    if echoes or (
        first.expected.holds(before)
        and not subject.spec.own_reference  # whose budget can pass a fault on one draw only
        and same_bits(after, subject.run(second, placed))
    ):
        raise Fault(
            "stale",
            f"Its output is stale at {shape}: with new values in the same tensors, it "
            f"{'returns the last result' if echoes else 'still uses something of the last call'}. "
            "Look for a cache keyed by address or shape, or a sum that is not reset.",
        )


def probe_stale_scales(subject: KernelUnderTest, shape: Shape) -> None:
    """Calls twice, with nothing new but the scales."""
    spec, first = subject.spec, subject.plain_trial(shape)
    factors = [factor.double() * 2 for factor in first.operands[2:]]
    operands = exact_operands(spec, *subject.small_integers(shape), *factors)
    second = Trial(shape, operands, budget.exactly(spec, *matrices(spec, operands)))
    placed = subject.stage(first)
    subject.run(first, placed)
    if not second.expected.holds(_run_in_place(subject, second, placed)):
        raise Fault(
            "stale",
            f"It misses new scales in the same tensors, at {shape}. Read them on every call.",
        )


def _run_in_place(subject: KernelUnderTest, trial: Trial, placed: list[Placed | Any]) -> Tensor:
    for index, operand in enumerate(trial.operands):
        if isinstance(placed[index], Placed) and placed[index].tensor.shape == operand.shape:
            raw(placed[index].tensor).copy_(raw(operand))
        else:
            placed[index] = subject.stage(trial)[index]
    return subject.run(trial, placed)


def probe_repeats(subject: KernelUnderTest, shape: Shape) -> None:
    trial = subject.random_trial(Problem(shape))
    placed = subject.stage(trial)
    first = subject.run(trial, placed)
    began = time.monotonic()
    for repeat in range(1, _MOST_REPEATS):
        if repeat > _FEWEST_REPEATS and time.monotonic() - began > _REPEAT_SECONDS:
            return
        out = subject.run(trial, placed)
        if same_bits(out, first):
            continue
        where = locate(raw(out) != raw(first))
        if not (trial.expected.holds(out) and trial.expected.holds(first)):
            raise Fault(
                "race",
                f"It is wrong now and then: call {repeat + 1} with the same inputs differs from "
                f"the first in {where} {trial.note}. {RACE_ADVICE}",
            )
        if subject.spec.deterministic:
            raise Fault(
                "race",
                f"It is not deterministic: call {repeat + 1} with the same inputs differs from the "
                f"first in {where} {trial.note}, though within budget. {RACE_ADVICE} "
                "If it adds with atomics on purpose, declare deterministic=False.",
            )
