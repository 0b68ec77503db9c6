"""Probes of magnitudes at the ends of the range, and of infinity and NaN."""

import math
from dataclasses import replace

from gemmbench.formats.base.narrow_sums import NarrowSums
from gemmbench.judge.diagnosis import Mismatch, judge, passes, verify
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.support.errors import Unsupported

_SUM_BITS = 8  # small integers add up to less than 2 to this power
_INTO_SUBNORMALS = 4  # powers of two below the least normal number


def probe_range(tested: KernelUnderTest, shape: Shape) -> None:
    """Small integers times powers of two, so that the answer stays exact."""

    def explain(mismatch: Mismatch) -> Fault | None:
        verify(tested, tested.plain_trial(shape))
        return Fault(
            "range",
            f"It is wrong in {mismatch.where} ({mismatch.example}), and right near 1. "
            "Look for a step in a type of less range, a clamp, or a flush to zero.",
        )

    if not tested.format.free_operands:  # codes have no range but their scales'
        return
    a, b = tested.small_integers(shape)
    pairs, declined = _exponents(tested), []
    for of_a, of_b in pairs:
        about = f"A near {2.0**of_a:.0e} and B near {2.0**of_b:.0e}"
        try:
            verify(
                tested, tested.product_trial(shape, a * 2.0**of_a, b * 2.0**of_b, about), explain
            )
        except Unsupported as reason:  # a user's reference may show only some magnitudes
            declined.append(reason)
    if len(declined) == len(pairs):
        raise declined[0]


def _exponents(tested: KernelUnderTest) -> list[tuple[int, int]]:
    stored, output, accumulator = tested.format, tested.operation.output, tested.format.accumulator
    a, b = (stored.precision.range_of or number for number in (stored.a, stored.b))
    # Short of the accumulator's own limit, so that splitting an input in two has room to work.
    farthest = -accumulator.min_exponent - accumulator.fraction_bits + 2
    high_a, high_b = (min(number.max_exponent, farthest) for number in (a, b))
    low_a, low_b = (max(number.min_exponent, -farthest) for number in (a, b))
    most, least = output.max_exponent - _SUM_BITS, output.min_exponent
    pairs = [(min(most, high_a), 0), (max(least, low_a), 0)]
    if "b" not in stored.free_operands:
        return pairs
    pairs += [(0, min(most, high_b)), (0, max(least, low_b)), (high_a, low_b), (low_a, high_b)]
    if tested.spec.special_values and stored.precision.keeps_subnormals:
        pairs += [(a.min_exponent - _INTO_SUBNORMALS, high_b)]
        pairs += [(high_a, b.min_exponent - _INTO_SUBNORMALS)]
    # A narrow partial sum may overflow where the whole does not.
    narrow = isinstance(accumulator, NarrowSums)
    if tested.spec.special_values and output.max_exponent < farthest and not narrow:
        # Outputs that overflow, and subnormal ones.
        for power in (output.max_exponent - 2, output.min_exponent - 6):
            if low_a <= power - power // 2 <= high_a and low_b <= power // 2 <= high_b:
                pairs.append((power - power // 2, power // 2))
    return pairs


def probe_special_values(tested: KernelUnderTest, shape: Shape) -> None:
    """An infinity or NaN must reach its own row or column of the output, and no other."""
    if not tested.format.free_operands:
        return
    if not tested.spec.special_values:
        raise Unsupported("it is declared special_values=False")
    stored = tested.format
    verify(tested, tested.plain_trial(shape))
    # Decoding integer weights may add an offset and take it off again, and an activation may
    # multiply by zero. Infinity survives neither.
    bare = tested.product_trial(shape, *tested.small_integers(shape)).expected.plain.all()
    keeps_infinity = "b" in stored.free_operands and bool(bare)
    for value in (math.nan, math.inf, -math.inf):
        a, b = tested.small_integers(shape)
        if math.isnan(value) or stored.a.has_infinity:
            a[shape.m // 3, shape.k // 2] = value
        if "b" in stored.free_operands and (math.isnan(value) or stored.b.has_infinity):
            b[shape.k - 1, shape.n // 2] = value
        trial = tested.product_trial(shape, a, b, f"{value} in its inputs")
        trial = replace(trial, expected=replace(trial.expected, keeps_infinity=keeps_infinity))
        out = tested.run(trial)
        if not passes(tested, tested.plain_trial(shape)):
            raise Fault(
                "stale",
                f"It is wrong on finite inputs at {shape} after a call with infinity or NaN. Look "
                "for a workspace that is cleared by multiplying it by zero.",
            )
        judge(tested, trial, out, _mishandled)


def probe_nan_neighbours(tested: KernelUnderTest, shape: Shape) -> None:
    """A partial tile can read into the next row of A or column of B, where no guard lies.

    Zeros in the other operand hide that, unless what it reads is NaN.
    """
    if not (tested.format.free_operands and tested.spec.special_values):
        return
    a, b = tested.small_integers(shape)
    a[shape.m // 3] = math.nan
    if "b" in tested.format.free_operands:
        b[:, shape.n // 2] = math.nan
    verify(tested, tested.product_trial(shape, a, b, "nan in its inputs"), _mishandled)


def _mishandled(mismatch: Mismatch) -> Fault:
    out, due = mismatch.out[mismatch.wrong], mismatch.trial.expected.value[mismatch.wrong]
    if bool(due.isfinite().any()):
        flaw = "spreads to results that do not depend on it"
        cause = "masking by multiplication, or a last tile that is masked in only one operand"
    elif bool(out.isfinite().any()):
        flaw, cause = "comes out finite", "a clamp, a min or max, or nan_to_num"
    else:
        flaw = f"gives {float(out[0])} where infinity times 1 is due"
        cause = "a split into high and low parts, where infinity less itself is NaN"
    return Fault(
        "special-values",
        f"It mishandles infinity or NaN, which {flaw}: it is wrong in {mismatch.where}. "
        f"Look for {cause}, or declare special_values=False.",
    )
