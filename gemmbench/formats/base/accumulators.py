"""How sums are kept while they grow. docs/accuracy.md derives each term."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

# Each of these is past ten standard deviations of the rounding noise that it covers, so that a
# billion right elements do not hold one false alarm.
ROUNDING_NOISE, _SUM_NOISE, _PARTIAL_SUM_SIZE = 4.0, 8.0, 1.5
# FP8 tensor cores add blocks of 32 products, keeping 13 fraction bits. Without fast accumulation,
# the sum moves to float32 every 128.
_FP8_BITS, _FP8_BLOCK, FP8_PROMOTION = 13, 32, 128


@dataclass(frozen=True)
class Accumulator:
    name: str = "float32"
    fraction_bits: int = 23
    min_exponent: int = -126
    # Products of integers up to this add up to more than any narrower type holds.
    largest_factor: int = 7
    torch_switch: str = ""  # the one that lets cuBLAS narrow partial sums, if there is one

    @property
    def unit(self) -> float:
        return 2.0 ** -(self.fraction_bits + 1)

    @property
    def exact_sum(self) -> int:
        """Sums of integers up to this are exact, with room to spare."""
        return 1 << self.fraction_bits - 3

    @property
    def advice(self) -> str:
        """For a kernel whose sums turn out to be narrower."""
        return f"Keep the accumulator, and any split-K partial sums, in {self.name}."

    def error(
        self, size: "Tensor", spread: "Tensor", mass: Callable[[], "Tensor"], k: int
    ) -> "Tensor":
        """From |Σ products|, √Σ products² and Σ |products|, which is computed only if needed."""
        # A truncating accumulator loses a share of the partial sum at each step, always one way.
        of_spread = k * _PARTIAL_SUM_SIZE + _SUM_NOISE * math.sqrt(k)
        return size * (self.unit * k) + spread * (self.unit * of_spread)


@dataclass(frozen=True)
class IntegerAccumulator(Accumulator):
    name: str = "int32"
    fraction_bits: int = 31
    largest_factor: int = 127

    @property
    def unit(self) -> float:
        return 0.0


@dataclass(frozen=True)
class Fp8Accumulator(Accumulator):
    largest_factor: int = 3
    fast: bool = False  # the whole sum may stay in the tensor core
    run: int = FP8_PROMOTION  # or else this many products may

    @property
    def exact_sum(self) -> int:
        return 1 << _FP8_BITS - 2 if self.fast else super().exact_sum

    @property
    def advice(self) -> str:
        if self.fast:
            return super().advice
        return (
            f"Move the sum to float32 every {self.run} products, or declare fast_accumulation=True."
        )

    def error(
        self, size: "Tensor", spread: "Tensor", mass: Callable[[], "Tensor"], k: int
    ) -> "Tensor":
        run = k if self.fast else min(k, self.run)
        # Truncating the products cancels out as far as their signs do.
        imbalance = (size / mass()).nan_to_num_(0).clamp_(max=1)
        steps = run / _FP8_BLOCK + run * imbalance + ROUNDING_NOISE * math.sqrt(run)
        in_tensor_core = 2.0**-_FP8_BITS * steps * (size + _PARTIAL_SUM_SIZE * spread)
        return super().error(size, spread, mass, k) + in_tensor_core
