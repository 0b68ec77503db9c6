"""What the formats share in which A and B both have scales: for a tensor, a row or a block."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gemmbench import formats
from gemmbench.formats.base.blocks import TENSOR, WHOLE, Block
from gemmbench.formats.base.format import Format
from gemmbench.formats.base.numbers import E8M0, FLOAT32, Number
from gemmbench.formats.base.probes import Operands, Probe, one_hot, small_integers
from gemmbench.formats.base.scale_probes import Scales, Store, range_probe, scale_probe
from gemmbench.model.problem import Shape

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

BLOCKS = {"tensor": (TENSOR, TENSOR), "row": (Block(1, WHOLE), Block(WHOLE, 1))}
LEAST_SCALE = 2.0**-60  # for a block of zeros
# A scale at the end of its range is paired with 2 to this power, or its inverse, on the other
# side. Then each operand, the scales' product and the result stay normal, in any order of steps.
_PARTNER = 120


class Scaled(Format):
    """a, b, scale_a, scale_b. An element stands for itself times its block's scale."""

    can_be_output = False
    blocks: tuple[Block, Block]  # of A and of B
    scale = FLOAT32  # how scales are stored
    powers_of_two = False
    scales_advice = "The product is scale_a · (A @ B) · scale_b, with both scales kept in float32."

    @property
    def output(self) -> Number:
        return formats.number("bfloat16")

    def quantised(self, a: "Tensor", b: "Tensor") -> Operands:
        (a, scale_a), (b, scale_b) = map(self._divided, (a, b), (self.a, self.b), self.blocks)
        return self.with_scales(a, b, {"scale_a": scale_a, "scale_b": scale_b})

    def exact(self, a: "Tensor", b: "Tensor") -> Operands:
        return self.with_scales(a, b, {})

    def with_scales(self, a: "Tensor", b: "Tensor", scales: Scales) -> Operands:
        """Those that are not given are 1."""
        ones = {"scale_a": self.blocks[0].ones(a), "scale_b": self.blocks[1].ones(b)}
        stored = {name: self.scale.cast(scales.get(name, one)) for name, one in ones.items()}
        return super().exact(a, b) | stored

    def matrices(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        a, b = (
            matrix * block.spread(self.scale.read(operands[name]), matrix)
            for matrix, block, name in zip(
                self.unscaled(operands), self.blocks, ("scale_a", "scale_b"), strict=True
            )
        )
        return a, b

    def unscaled(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        return super().matrices(operands)

    def rescaled(self, operands: Operands) -> Operands | None:
        names = ("scale_a", "scale_b")
        return operands | {n: self.scale.cast(self.scale.read(operands[n]) * 2) for n in names}

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        m, n, k = shape
        scales = {
            "scale_a": self.drawn_scales(draws, self.blocks[0], m, k, lowest=-4),
            "scale_b": self.drawn_scales(draws, self.blocks[1], k, n, lowest=0),
        }
        store = self.beside(*small_integers(draws, *shape))
        yield scale_probe(self, store, scales, self.scales_advice)

    def drawn_scales(
        self, draws: "Draws", block: Block, rows: int, columns: int, *, lowest: int
    ) -> "Tensor":
        """Of twelve bits if they can be, so that one which passed through a 16-bit type shows."""
        size = block.counts(rows, columns)
        bits = 0 if self.powers_of_two else min(self.scale.fraction_bits, 11)
        # Never 1, which would hide a scale that is left out.
        exponents = draws.integers(*size, lowest + 1, lowest + 3)
        significands = draws.significands(*size, bits)
        if bits:
            significands += (significands * 2**bits % 2 == 0) * 2.0**-bits
        return block.squeezed(significands * 2**exponents)

    def range_probes(self, draws: "Draws", shape: Shape, output: Number) -> Iterator[Probe]:
        top = min(output.max_exponent, self.scale.max_exponent) - 1
        bottom = max(output.min_exponent, self.scale.min_exponent)
        pairs = [(self.scale.max_exponent, -_PARTNER), (self.scale.min_exponent, _PARTNER)]
        if self.scale is E8M0:
            pairs.append((self.scale.min_exponent - 1, _PARTNER))
        pairs += [pair[::-1] for pair in pairs]
        pairs += [(total // 2, total - total // 2) for total in (top, bottom)]
        for exponents in pairs:
            # Codes of 4 keep an operand normal beside the least scale.
            a, b = self.selection(draws, shape, *(4 if e < -_PARTNER else 1 for e in exponents))
            scales = {
                "scale_a": self.blocks[0].ones(a) * math.ldexp(1, exponents[0]),
                "scale_b": self.blocks[1].ones(b) * math.ldexp(1, exponents[1]),
            }
            special = min(exponents) < self.scale.min_exponent
            yield range_probe(self.beside(a, b), scales, special=special)

    def selection(
        self, draws: "Draws", shape: Shape, of_a: int = 1, of_b: int = 1
    ) -> tuple["Tensor", "Tensor"]:
        """Matrices of these magnitudes, with one product in each sum."""
        m, n, k = shape
        return one_hot(m, k, draws.device)[0] * of_a, draws.signs(k, n) * of_b

    def beside(self, a: "Tensor", b: "Tensor") -> Store:
        return lambda scales: self.with_scales(a, b, scales)

    def _divided(self, values: "Tensor", number: Number, block: Block) -> tuple["Tensor", "Tensor"]:
        scales = (block.largest(values.abs()) * (1 / number.largest)).clamp(min=LEAST_SCALE)
        scales = (E8M0 if self.powers_of_two else self.scale).rounded(scales)
        # A scale of few bits may round to zero, and its block is then all zeros.
        return (values / block.spread(scales, values)).nan_to_num_(0), scales
