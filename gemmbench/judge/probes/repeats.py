"""Probes of what one call leaves for the next: stale results and races."""

import time

from torch import Tensor

from gemmbench.formats.base.probes import Operands
from gemmbench.judge.diagnosis import RACE_ADVICE, passes, verify
from gemmbench.judge.locating import locate
from gemmbench.judge.staging import Placed, raw, same_bits
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Problem, Shape

_FEWEST_REPEATS, _MOST_REPEATS, _REPEAT_SECONDS = 50, 200, 1.0


def probe_staleness(tested: KernelUnderTest, shape: Shape) -> None:
    """Calls twice, with new values in the same memory. Other faults are left to other probes."""
    first, second = (tested.plain_trial(shape, variant) for variant in (1, 2))
    placed = tested.stage(first)
    before = tested.run(first, placed)
    after = _run_in_place(tested, second, placed)
    if second.expected.holds(after):
        return
    differ = not same_bits(first.expected.value, second.expected.value)
    echoes = differ and first.expected.holds(after)
    # Without an echo, it must be right on the same values in other tensors.
    if echoes or (
        first.expected.holds(before)
        and same_bits(after, _run_in_place(tested, second, placed))
        and passes(tested, second)
    ):
        raise Fault(
            "stale",
            f"Its output is stale at {shape}: with new values in the same tensors, it "
            f"{'returns the last result' if echoes else 'still uses something of the last call'}. "
            "Look for a cache keyed by address or shape, or a sum that is not reset.",
        )


def probe_stale_scales(tested: KernelUnderTest, shape: Shape) -> None:
    """Calls twice, with nothing new but the scales, or the operands beside A and B."""
    stored = tested.format.exact(*tested.small_integers(shape))
    if tested.operation.uses_format and (rescaled := tested.format.rescaled(stored)):
        first, second = (tested.exact_trial(shape, operands) for operands in (stored, rescaled))
        _require_fresh(tested, first, second, "scales")
    drawn = tested.random_trial(Problem(shape))
    if neutral := tested.operation.neutral(drawn.operands, shape):
        first = tested.budget_trial(shape, drawn.operands | neutral)
        names = " and ".join(tested.name_of(name, drawn.operands) for name in neutral)
        _require_fresh(tested, first, drawn, f"values of {names}")
    if other := tested.operation.regrouped(shape):
        _require_fresh(tested, tested.plain_trial(shape), tested.plain_trial(other), "offsets")


def _require_fresh(tested: KernelUnderTest, first: Trial, second: Trial, what: str) -> None:
    placed = tested.stage(first)
    tested.run(first, placed)
    if not second.expected.holds(_run_in_place(tested, second, placed)):
        verify(tested, second)  # it may be wrong on these values in new tensors too
        raise Fault(
            "stale",
            f"It misses new {what} in the same tensors, at {first.shape}. Read them on every call.",
        )


def _run_in_place(tested: KernelUnderTest, trial: Trial, placed: Operands) -> Tensor:
    for name, item in placed.items():
        operand = trial.operands[name]
        if (
            isinstance(item, Placed)
            and item.tensor.shape == operand.shape
            and 0 not in item.tensor.stride()
        ):
            # Not through `raw`, so that torch counts it as a new version of the tensor.
            item.tensor.copy_(operand)
        else:
            placed[name] = tested.stage(trial)[name]
    return tested.run(trial, placed)


def probe_repeats(tested: KernelUnderTest, shape: Shape) -> None:
    trial = tested.random_trial(Problem(shape))
    placed = tested.stage(trial)
    first = tested.run(trial, placed)
    began = time.monotonic()
    for repeat in range(1, _MOST_REPEATS):
        if repeat > _FEWEST_REPEATS and time.monotonic() - began > _REPEAT_SECONDS:
            return
        out = tested.run(trial, None if tested.seen.in_place else placed)
        if same_bits(out, first):
            continue
        differs = f"call {repeat + 1} with the same inputs differs from the first in "
        differs += f"{locate(raw(out) != raw(first))} {trial.note}"
        tested.blame(trial)
        if not (trial.expected.holds(out) and trial.expected.holds(first)):
            tested.require_settled(trial)
            raise Fault("race", f"It is wrong now and then: {differs}. {RACE_ADVICE}")
        if tested.spec.deterministic:
            raise Fault(
                "race",
                f"It is not deterministic: {differs}, though within budget. {RACE_ADVICE} "
                "If it adds with atomics on purpose, declare deterministic=False.",
            )
