"""Number formats, and the precisions that a kernel can claim."""

from typing import NamedTuple


class Format(NamedTuple):
    fraction_bits: int
    min_exponent: int  # of a normal number
    largest: float
    size: int


FP8 = "float8_e4m3fn"
FORMATS = {
    "float32": Format(23, -126, (2 - 2**-23) * 2.0**127, 4),
    "bfloat16": Format(7, -126, (2 - 2**-7) * 2.0**127, 2),
    "float16": Format(10, -14, 65504.0, 2),
    FP8: Format(3, -6, 448.0, 1),
}


class Precision(NamedTuple):
    bits: int  # fraction bits of the inputs, as claimed
    least_bits: int  # and the fewest that honour the claim
    may_truncate: bool
    range_of: str  # the format whose exponents it covers


PRECISIONS = {
    # Splitting each input in two TF32 halves keeps 21 bits, and is as accurate as float32 sums.
    "float32": Precision(23, 21, True, "float32"),
    "tf32x3": Precision(21, 20, True, "float32"),
    "tf32": Precision(10, 10, True, "float32"),
    "float16": Precision(10, 10, False, "float16"),
    "bfloat16": Precision(7, 7, False, "bfloat16"),
    FP8: Precision(3, 3, False, FP8),
}
