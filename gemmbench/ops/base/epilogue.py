"""What follows the sum: a bias, an activation, or an addition to the output."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from gemmbench.formats.base.numbers import Integer, Number
from gemmbench.formats.base.probes import Operands
from gemmbench.model.spec import Option
from gemmbench.ops.base.activations import ACTIVATIONS, HARDWARE_ERROR, PAST_ACTIVATIONS, SATURATED
from gemmbench.support.declarations import one_of
from gemmbench.support.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor

_STEPS = 8  # roundings to the accumulator's type, within one activation
_UNFUSED_STEPS = 3  # of those, the ones that an activation in the output's type shows in full
_FLUSHED = 2.0**-125  # fast exp and tanh flush subnormal float32 numbers to zero


class Finished(NamedTuple):
    value: "Tensor"
    carried: Callable[["Tensor"], "Tensor"]  # from the sum's error to the result's
    bent: "Tensor | None" = None  # where an activation changes the value
    # Where an activation meets NaN or −∞. Right ones differ there, as max(NaN, 0) does.
    undefined: "Tensor | None" = None


@dataclass(frozen=True)
class Epilogue:
    output: Number
    unit: float  # of the type in which it is computed
    bias: bool = False
    activation: str = ""
    accumulate: bool = False
    fused: bool = True

    def __post_init__(self) -> None:
        if self.activation:
            one_of("activation", self.activation, ACTIVATIONS)
        if self.activation and self.accumulate:
            raise UsageError(
                "accumulate=True gives `out` C plus the product, which leaves no place for "
                "activation=. Give a kernel that does both its own inputs= and reference=."
            )
        if self.is_smooth and isinstance(self.output, Integer):
            raise UsageError(
                f"activation={self.activation!r} does not give whole numbers, and the output is "
                f"{self.output.name}. Declare scaling=, or a floating-point out_dtype=."
            )
        if not (self.fused or self.operands or self.activation):
            raise UsageError("fused=False is for a kernel with bias=, activation= or accumulate=.")

    @property
    def declared(self) -> dict[str, Option]:
        asked: dict[str, Option] = {
            "bias": self.bias,
            "activation": self.activation,
            "accumulate": self.accumulate,
        }
        declared = {key: value for key, value in asked.items() if value}
        return declared if self.fused else declared | {"fused": False}

    @property
    def operands(self) -> tuple[str, ...]:
        """ "out" is what the output holds before the call."""
        return ("bias",) * self.bias + ("out",) * self.accumulate

    @property
    def is_smooth(self) -> bool:
        return self.activation not in ("", "relu")

    def activated(self, values: "Tensor") -> "Tensor":
        return ACTIVATIONS[self.activation](values) if self.activation else values

    def finished(self, product: "Tensor", addends: Operands) -> Finished:
        """`addends` are its operands in float64, and broadcast over the product."""
        if not (addends or self.activation):
            return Finished(product, lambda error: error)
        total = sum(addends.values(), product)
        value, bent, undefined = self.activated(total), None, None
        if self.activation:
            bent = ~(total >= (PAST_ACTIVATIONS if self.is_smooth else 0))
            undefined = total == -math.inf if self.is_smooth else ~(total > -math.inf)

        def carried(error: "Tensor") -> "Tensor":
            added = sum((addend.abs() for addend in addends.values()), product * 0)
            error = error + 2 * self.unit * (product.abs() + added) * (added != 0)
            if not self.fused:
                error = error + self._roundings_of_steps(product, total, added, bent)
            if self.activation:
                error = self._through_activation(total, value, error)
            if not self.fused:  # a step may overflow where the whole does not
                error = error.masked_fill(product.abs() > self.output.largest, math.inf)
            return error

        return Finished(value, carried, bent, undefined)

    def _roundings_of_steps(
        self, product: "Tensor", total: "Tensor", added: "Tensor", bent: "Tensor | None"
    ) -> "Tensor":
        """A step that changes nothing costs nothing, so the exact probes keep their force."""
        least = 2.0**self.output.min_exponent
        changed = added != 0 if bent is None else (added != 0) | bent
        sizes = product.abs().clamp(min=least) * changed
        if bent is not None:
            sizes += total.abs() * (bent & (added != 0))
        if self.bias and self.accumulate:
            sizes += (product.abs() + added) * (added != 0)
        return sizes * self.output.unit

    def _through_activation(self, x: "Tensor", value: "Tensor", error: "Tensor") -> "Tensor":
        below, above = ((self.activated(x + side * error) - value).abs() for side in (-1, 1))
        if not self.is_smooth:
            return below.maximum(above)
        # Its dip below zero may lie between the two ends.
        dip = (error.square() / 2).minimum(error) * (x.abs() < SATURATED + error)
        # Far from 1, x ± error may round to x itself.
        moved = below.maximum(above).maximum(error * (x > SATURATED)) + dip
        own = x.abs() * (_STEPS * self.unit)
        curved = x.abs() < SATURATED
        if self.unit > 2.0**-32:  # float64 has no such hardware
            own += x.abs() * curved * HARDWARE_ERROR + _FLUSHED
        if not self.fused:
            own += (x.abs() / 2 + _UNFUSED_STEPS * value.abs()) * curved * self.output.unit
        return moved + own
