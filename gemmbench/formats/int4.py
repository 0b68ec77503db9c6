"""Signed INT4 weights, with a scale and a real-valued zero for each group along K."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gemmbench.formats.base.code_probes import NIBBLES, Misreadings
from gemmbench.formats.base.int4 import Int4Weights
from gemmbench.formats.base.probes import Evidence, Operands, Probe
from gemmbench.formats.base.scale_probes import Scales
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

_MISREADINGS: Misreadings = {
    **NIBBLES,
    "its codes are read as unsigned": lambda codes: codes % 16,
    "its codes are off by 8": lambda codes: codes + 8,
    "its codes are off by 8, downwards": lambda codes: codes - 8,
}


class Int4(Int4Weights):
    """a, b, scales, zeros. B holds K×N int8 codes from -8 to 7: a weight is code·scale + zero."""

    name, title, misreadings = "int4", "INT4", _MISREADINGS
    codes_advice = "Check the nibble order, and that codes run from -8 to 7."
    least_bits, scalings = 2, ("tensor", "row")

    def quantised(self, a: "Tensor", b: "Tensor") -> Operands:
        block = self.block
        if self.has_zeros:
            low, high = -block.largest(-b), block.largest(b)
            scales = self.scale.rounded((high - low) * (1 / 15))
            zeros = self.scale.rounded(low + 8 * scales)
        else:
            scales = self.scale.rounded(block.largest(b.abs()) * (1 / 7))
            zeros = scales * 0
        codes = (b - block.spread(zeros, b)) / block.spread(scales, b)
        return self.with_scales(a, codes, {"scales": scales, "zeros": zeros})

    def with_scales(self, a: "Tensor", codes: "Tensor", scales: Scales) -> Operands:
        stored = super().with_scales(a, codes, scales)
        zeros = self.scale.cast(scales.get("zeros", self.block.ones(codes) * 0))
        return stored | {"zeros": zeros} if self.has_zeros else stored

    def matrices(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        a, b = super().matrices(operands)
        return a, b + self.block.spread(operands["zeros"].double(), b) if self.has_zeros else b

    def largest_terms(self, operands: Operands) -> "Tensor":
        largest: Tensor = 8 * operands["scales"].double().abs()
        return largest + operands["zeros"].double().abs() if self.has_zeros else largest

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        def explain(seen: Evidence) -> Fault:
            return Fault(
                "zeros",
                f"It applies its zeros wrongly: the weights are wrong in {seen.where} "
                f"({seen.example}). A weight is code·scale + zero.{self.mixed_types}",
            )

        yield from super().scale_probes(draws, shape)
        if self.has_zeros:
            powers = self.powers_of_two(draws, shape)
            scales = {
                "scales": powers,
                "zeros": powers * draws.integers(len(powers), shape.n, -7, 7),
            }
            yield Probe(self.with_scales(*self.selection(draws, shape), scales), explain)


FORMAT = Int4
