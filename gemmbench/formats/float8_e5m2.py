"""FP8 with two fraction bits and float16's range, for gradients."""

from gemmbench.formats.base.fp8 import Fp8
from gemmbench.formats.base.numbers import Number


class Float8E5M2(Fp8):
    name = "float8_e5m2"
    a = Number(name, fraction_bits=2, min_exponent=-14, largest=57344.0, size=1)


FORMAT = Float8E5M2
