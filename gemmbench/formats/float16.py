"""float16, whose range is so small that its subnormal numbers matter."""

from gemmbench.formats.base.accumulators import Accumulator
from gemmbench.formats.base.format import Control
from gemmbench.formats.base.narrow_sums import SixteenBits
from gemmbench.formats.base.numbers import Number, Precision


class Float16(SixteenBits):
    name = math = "float16"
    a = Number(name, fraction_bits=10, min_exponent=-14, largest=65504.0, size=2)
    precision = Precision(name, least_bits=10, keeps_subnormals=True)
    accumulator = Accumulator(torch_switch="allow_fp16_reduced_precision_reduction")
    controls = (Control("cublas-float16", name),)


FORMAT = Float16
