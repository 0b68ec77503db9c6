"""float64, whose reference has to be built from exact products to be more accurate than it."""

import math
import sys
from typing import TYPE_CHECKING

from gemmbench.formats.base.accumulators import Accumulator
from gemmbench.formats.base.format import Control, Format
from gemmbench.formats.base.numbers import Number, Precision

if TYPE_CHECKING:
    from torch import Tensor


class Float64(Format):
    name = math = "float64"
    a = Number(name, fraction_bits=52, min_exponent=-1022, largest=sys.float_info.max, size=8)
    # One product of these integers fits float32, and a sum of a few does not.
    accumulator = Accumulator(name, fraction_bits=52, min_exponent=-1022, largest_factor=2047)
    controls = (Control("cublas-float64", name),)

    @property
    def precision(self) -> Precision:
        return Precision(self.name, self.a.fraction_bits, keeps_subnormals=True)

    def product(self, a: "Tensor", b: "Tensor") -> "Tensor":
        """The leading bits' product is exact, and the rest is so small that its error is too."""
        bits = (self.a.fraction_bits - math.ceil(math.log2(b.shape[-2]))) // 2
        high_a, high_b = _leading(a, bits, along=-1), _leading(b, bits, along=-2)
        return high_a @ high_b + (high_a @ (b - high_b) + (a - high_a) @ b)


def _leading(values: "Tensor", bits: int, along: int) -> "Tensor":
    """Whole multiples of one power of two for each row or column, of at most `bits` bits."""
    largest = values.abs().amax(along, keepdim=True).clamp(min=2.0**-500)
    step = largest / largest.frexp().mantissa * 2.0**-bits
    return (values / step).round() * step


FORMAT = Float64
