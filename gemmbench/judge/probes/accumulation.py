"""Probes of the accumulator, and of the output's rounding."""

import math

import torch

from gemmbench.formats.base.large_sums import large_sums
from gemmbench.formats.base.numbers import Integer
from gemmbench.judge.diagnosis import Mismatch, common_factor, passes, verify
from gemmbench.judge.locating import locate
from gemmbench.judge.rounding import last_place, rounding_of
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.ops.base.operation import Operation

# A sum of this many products of ±1 stays under 256, which even bfloat16 holds exactly.
_WINDOW, _MOST_WINDOWS = 900, 64


def sums_trial(tested: KernelUnderTest, shape: Shape) -> Trial:
    """Integers with a non-zero mean: each input is exact, and the sum needs a full accumulator."""
    return tested.reuse(
        shape, "sums", lambda: tested.product_trial(shape, *_integers(tested, shape))
    )


def probe_sums(tested: KernelUnderTest, shape: Shape) -> None:
    def explain(mismatch: Mismatch) -> Fault | None:
        verify(tested, tested.plain_trial(shape))
        named = common_factor(mismatch) or _output_fault(tested.operation, mismatch)
        return named or _accumulator_fault(tested, mismatch)

    verify(tested, sums_trial(tested, shape), explain)


def _integers(tested: KernelUnderTest, shape: Shape) -> tuple[torch.Tensor, torch.Tensor]:
    return large_sums(tested.format, tested.operation.output, tested.draws("sums", shape), shape)


def _output_fault(operation: Operation, mismatch: Mismatch) -> Fault | None:
    expected = mismatch.trial.expected
    if isinstance(operation.output, Integer) or not bool((mismatch.wrong & expected.plain).any()):
        return None
    out, exact = expected.judged(mismatch.out)
    seen, name, bits = (
        rounding_of(out, exact),
        operation.output.name,
        operation.output.fraction_bits,
    )
    if seen is None or (seen.bits >= bits and seen.mode == "rounded"):
        # A narrow sum would leave the columns that cancel many places out.
        if not bool(((out - exact).abs() <= last_place(exact, bits)).all()):
            return None
        advice = f"Look for a second rounding, or a truncation, in {locate(mismatch.wrong)}."
        flaw = f"is a neighbour of the exact result, but not the nearest {name}"
    elif seen.bits < bits:
        advice = "Look for a cast to a narrower type on the way out."
        flaw = f"keeps only {seen.bits} fraction bits of {name}'s {bits}"
    else:
        advice = "That biases every result: convert with round-to-nearest."
        flaw = f"is {seen.mode} to {name}, not rounded to nearest"
    return Fault("output-rounding", f"Its output {flaw}, {mismatch.trial.note}. {advice}")


def _accumulator_fault(tested: KernelUnderTest, mismatch: Mismatch) -> Fault | None:
    """Only if it takes large sums to go wrong: every product counts, and these values are read."""
    shape, accumulator = mismatch.trial.shape, tested.format.accumulator
    a, b = _integers(tested, shape)
    alone = torch.arange(shape.k, device=a.device) == shape.k // 2
    if not passes(tested, tested.product_trial(shape, a * alone, b)):
        return None
    if not tested.operation.opaque:
        signs = tested.draws("windows", shape).signs(*a.shape), tested.small_integers(shape)[1]
        for window in range(min(math.ceil(shape.k / _WINDOW), _MOST_WINDOWS)):
            inside = torch.arange(shape.k, device=a.device) // _WINDOW == window
            verify(tested, tested.product_trial(shape, signs[0] * inside, signs[1]))
    advice = accumulator.advice
    if tested.device == "cuda" and accumulator.torch_switch:
        advice += f" In torch, turn off {accumulator.torch_switch}."
    return Fault(
        "accumulator",
        f"Its accumulator is too narrow: sums of small integers, which {accumulator.name} holds "
        f"exactly, are wrong in {mismatch.where} ({mismatch.example}), while short sums are "
        f"right. {advice}",
    )
