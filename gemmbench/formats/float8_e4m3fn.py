"""FP8 with three fraction bits and no infinity, for weights and activations."""

from gemmbench.formats.base.fp8 import Fp8
from gemmbench.formats.base.numbers import E4M3


class Float8E4M3(Fp8):
    name, a = E4M3.name, E4M3


FORMAT = Float8E4M3
