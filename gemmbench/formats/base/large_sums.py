"""Exact operands whose sums are as large as a format's accumulator holds."""

import math
from typing import TYPE_CHECKING

from gemmbench.formats.base.format import Format
from gemmbench.formats.base.numbers import Number
from gemmbench.model.problem import Shape

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws


def large_sums(
    stored: Format, output: Number, draws: "Draws", shape: Shape
) -> tuple["Tensor", "Tensor"]:
    """Integers with a non-zero mean: each input is exact, and the sum needs a full accumulator."""
    (m, n, k), accumulator = shape, stored.accumulator
    tops = [min(accumulator.largest_factor, x.largest_whole) for x in (stored.a, stored.b)]
    a, b = draws.integers(m, k, 0, tops[0]), draws.integers(k, n, 0, tops[1])
    mean, most = k * math.prod(tops) / 4, float(accumulator.exact_sum)
    if "a" not in stored.free_operands:  # and so it cannot be scaled down to fit the output
        most = min(most, output.largest / 4)
    if mean > most:
        a *= draws.uniform(m, k) < most / mean
    # Odd columns cancel, so that a narrow output cannot hide what the sum lost. Every third is
    # negative, which tells truncation from rounding down.
    b[k // 2 :, 1::2] *= -1
    b[:, 2::3] *= -1
    excess = 2 * min(mean, most) / output.largest
    return a * 2.0 ** -max(0, math.ceil(math.log2(excess))), b
