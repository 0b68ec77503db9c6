"""Probes of magnitudes at the ends of the range, and of infinity and NaN."""

import math

from gemmbench.formats.numbers import FORMATS, FP8, PRECISIONS
from gemmbench.judge.diagnosis import Mismatch, passes, verify
from gemmbench.judge.under_test import Fault, KernelUnderTest
from gemmbench.model.problem import Shape
from gemmbench.support.errors import Unsupported

# Short of float32's own limit, so that splitting an input in two has room to work.
_FARTHEST_EXPONENT = 105
_SUM_BITS = 8


def probe_range(subject: KernelUnderTest, shape: Shape) -> None:
    """Small integers times powers of two, so that the answer stays exact."""
    spec = subject.spec
    inputs, output = FORMATS[PRECISIONS[spec.precision].range_of], FORMATS[spec.out_dtype]
    high = min(math.floor(math.log2(inputs.largest)), _FARTHEST_EXPONENT)
    low = max(inputs.min_exponent, -_FARTHEST_EXPONENT)
    most = min(math.floor(math.log2(output.largest)) - _SUM_BITS, _FARTHEST_EXPONENT)
    least = max(output.min_exponent, -_FARTHEST_EXPONENT)
    large, small = min(most, high), max(least, low)
    pairs = [(large, 0), (small, 0)]
    if not spec.weights:
        pairs += [(high, low), (low, high), (0, large), (0, small)]
        # bfloat16 and TF32 units are allowed to flush subnormal numbers.
        if spec.special_values and spec.precision in ("float32", "float16"):
            pairs += [(inputs.min_exponent - 4, high), (high, inputs.min_exponent - 4)]

        if spec.special_values and spec.out_dtype == "float16" and spec.dtype != FP8:
            pairs += [(7, 6), (-10, -10)]  # outputs that overflow, and subnormal ones

    def explain(mismatch: Mismatch) -> Fault:
        return Fault(
            "range",
            f"It is wrong in {mismatch.where} {mismatch.trial.note} ({mismatch.example}), and "
            "right near 1. Look for a step in a type of less range, a clamp, or a flush to zero.",
        )

    a, b = subject.small_integers(shape)
    for of_a, of_b in pairs:
        about = f"A near {2.0**of_a:.0e} and B near {2.0**of_b:.0e}"
        verify(subject, subject.exact_trial(a * 2.0**of_a, b * 2.0**of_b, about), explain)


def probe_special_values(subject: KernelUnderTest, shape: Shape) -> None:
    """An infinity or NaN must reach its own row or column of the output, and no other."""
    spec = subject.spec
    if not spec.special_values:
        raise Unsupported("it is declared special_values=False")

    def explain(mismatch: Mismatch) -> Fault:
        lost = bool((mismatch.wrong & mismatch.out.isfinite()).any())
        flaw, cause = (
            ("comes out finite", "a clamp, a min or max, or nan_to_num")
            if lost
            else ("spreads to results that do not depend on it", "masking by multiplication")
        )
        return Fault(
            "special-values",
            f"It mishandles infinity or NaN, which {flaw}: {mismatch.where} wrong "
            f"{mismatch.trial.note}. Look for {cause}, or declare special_values=False.",
        )

    specials = [math.nan] if spec.dtype == FP8 else [math.nan, math.inf, -math.inf]
    for value in specials:
        a, b = subject.small_integers(shape)
        a[shape.m // 3, shape.k // 2] = value
        if not spec.weights:
            b[shape.k - 1, shape.n // 2] = value
        verify(subject, subject.exact_trial(a, b, f"{value} in its inputs"), explain)
    if not passes(subject, subject.plain_trial(shape)):
        raise Fault(
            "stale",
            f"It is wrong on finite inputs at {shape} after a call with infinity or NaN. Look for "
            "a workspace that is cleared by multiplying it by zero.",
        )
