"""bfloat16. Its tensor cores may flush subnormal numbers."""

from gemmbench.formats.base.accumulators import Accumulator
from gemmbench.formats.base.format import Control
from gemmbench.formats.base.narrow_sums import SixteenBits
from gemmbench.formats.base.numbers import Number


class Bfloat16(SixteenBits):
    name = math = "bfloat16"
    a = Number(name, fraction_bits=7, min_exponent=-126, largest=(2 - 2**-7) * 2.0**127, size=2)
    accumulator = Accumulator(torch_switch="allow_bf16_reduced_precision_reduction")
    controls = (Control("cublas-bfloat16", name),)


FORMAT = Bfloat16
