"""FP8 with three fraction bits and no infinity, for weights and activations."""

from gemmbench.formats.base.fp8 import Fp8
from gemmbench.formats.base.numbers import Number


class E4M3(Fp8):
    name = "float8_e4m3fn"
    a = Number(name, fraction_bits=3, min_exponent=-6, largest=448.0, size=1, has_infinity=False)


FORMAT = E4M3
