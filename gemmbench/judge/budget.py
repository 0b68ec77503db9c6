"""How far each element may be from the float64 reference. docs/accuracy.md derives the terms."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gemmbench.formats.base.accumulators import ROUNDING_NOISE
from gemmbench.formats.base.numbers import FLOAT32
from gemmbench.judge.rounding import last_place
from gemmbench.ops.base.operation import Operation, Shown, Sums

_UNFUSED_NOISE = 1.5  # in half last places: the root mean square of twelve roundings
_EXACT_SLACK = 4  # roundings of the accumulator, which is far below the 1 of a lost integer


@dataclass(frozen=True)
class Expected:
    value: Tensor
    budget: Tensor  # infinite where a probe can tell nothing of an element
    noise: float = math.inf  # the most that the errors' root mean square may be
    keeps_infinity: bool = False  # an infinite value must come out as that, and not as NaN
    bent: Tensor | None = None  # the elements that an activation changes

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.value.shape)

    def wrong(self, out: Tensor) -> Tensor:
        seen = out.double()
        largest = torch.finfo(out.dtype).max if out.is_floating_point() else math.inf
        # Which non-finite value an overflow gives is left open: a split sum can turn it to NaN.
        overflows = ~(self.value.abs() + self.budget <= largest) & ~seen.isfinite()
        if self.keeps_infinity:
            overflows &= ~self.value.isinf() | (seen == self.value)
        return ~(overflows | (((seen - self.value).abs() <= self.budget) & self.value.isfinite()))

    def holds(self, out: Tensor) -> bool:
        return not bool(self.wrong(out).any())

    def judged(self, out: Tensor) -> tuple[Tensor, Tensor]:
        """The output in float64 and the value due, in only the elements that show the sum."""
        return out.double()[self.plain], self.value[self.plain]

    @property
    def plain(self) -> Tensor:
        """Which elements have a budget, and are not changed by an activation."""
        bounded = self.budget.isfinite().expand_as(self.value)
        return bounded if self.bent is None else bounded & ~self.bent


def exactly(operation: Operation, shown: Shown, k: int) -> Expected:
    """For operands whose every partial sum is exact: only the output's rounding is allowed."""
    error = shown.mass * (_EXACT_SLACK * operation.format.accumulator.unit)
    if shown.unfused:
        # The factor may go onto A first, where its roundings add up as noise.
        spread = shown.mass / math.sqrt(k)
        error = error + shown.unfused * (2 * shown.value.abs() + 2 * ROUNDING_NOISE * spread)
    return hiding(shown, _with_output_rounding(operation, shown.value, shown.carried(error)))


def hiding(shown: Shown, budget: Tensor) -> Expected:
    if shown.hidden is None:
        return Expected(shown.value, budget, bent=shown.bent)
    value = shown.value.masked_fill(shown.hidden, 0)
    return Expected(value, budget.masked_fill(shown.hidden, math.inf), bent=shown.bent)


def within_budget(operation: Operation, sums: Sums, k: int) -> Expected:
    stored, size = operation.format, sums.value.abs() if sums.size is None else sums.size
    error = stored.accumulator.error(size, sums.spread, sums.mass, k) + sums.storage_error
    if (bits := stored.precision.least_bits) < stored.a.fraction_bits:
        error += 2.0**-bits * (2 * size + ROUNDING_NOISE * sums.spread)
    noise = math.inf
    if sums.typical is not None:
        # Below its normal range, an output rounds by a fixed amount.
        typical = max(sums.typical, 2.0**operation.output.min_exponent)
        noise = float(error.square().mean().sqrt()) + _UNFUSED_NOISE * sums.unfused * typical
    if sums.unfused:
        error += sums.unfused * (2 * size + ROUNDING_NOISE * sums.spread)
    return Expected(
        sums.value, _with_output_rounding(operation, sums.value, sums.carried(error)), noise
    )


def _with_output_rounding(operation: Operation, value: Tensor, error: Tensor) -> Tensor:
    output = operation.output
    if not operation.format.accumulator.unit and output.size < FLOAT32.size:
        error = error + value.abs() * FLOAT32.unit  # an integer is rounded to float32 first
    largest = (value.abs() + error).clamp_(min=2.0**output.min_exponent)
    return last_place(largest, output.fraction_bits + 1).add_(error)
