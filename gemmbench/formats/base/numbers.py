"""Element types, and the precisions that a kernel can claim."""

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import torch


class Number(NamedTuple):
    name: str  # torch's
    fraction_bits: int
    min_exponent: int  # of a normal number
    largest: float
    size: int  # in bytes
    has_infinity: bool = True

    @property
    def max_exponent(self) -> int:
        return math.frexp(self.largest)[1] - 1

    @property
    def unit(self) -> float:
        """The largest relative error of one rounding to nearest."""
        return 2.0 ** -(self.fraction_bits + 1)

    @property
    def dtype(self) -> "torch.dtype":
        import torch

        dtype: torch.dtype = getattr(torch, self.name)
        return dtype

    def cast(self, values: "torch.Tensor") -> "torch.Tensor":
        # By way of float32, since not every torch converts float64 to a narrow type alike.
        narrowed = values.float() if self.size <= 4 else values
        if not self.has_infinity:
            narrowed = narrowed.clamp(-self.largest, self.largest)
        return narrowed.to(self.dtype).contiguous()


class Precision(NamedTuple):
    """What a kernel must keep of its inputs."""

    name: str
    least_bits: int  # the fewest fraction bits that honour the claim
    may_truncate: bool = False
    keeps_subnormals: bool = False
    range_of: Number | None = None  # a type of less range than the inputs' own
