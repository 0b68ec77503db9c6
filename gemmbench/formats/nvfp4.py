"""NVFP4: E2M1 codes, an E4M3 scale for each 16 along K, and a float32 scale for each tensor."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gemmbench.formats.base.blocks import TENSOR
from gemmbench.formats.base.microscaled import NVFP4_BLOCK, Fp4, every_e4m3_scale, tensor_scale
from gemmbench.formats.base.numbers import E4M3, FLOAT32, Number
from gemmbench.formats.base.probes import Operands, Probe, small_integers
from gemmbench.formats.base.scale_probes import Scales, range_probe, scale_probe
from gemmbench.model.problem import Shape

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

_TENSOR_SCALES = ("tensor_scale_a", "tensor_scale_b")
_FAR = 2.0**110  # which leaves room in float32 for any code and block scale


class Nvfp4(Fp4):
    """a, b, scale_a, scale_b, tensor_scale_a, tensor_scale_b."""

    name, depth = "nvfp4", NVFP4_BLOCK
    scale, powers_of_two = E4M3, False
    scales_advice = "A value is its code, times its block's E4M3 scale, times its tensor's."

    def quantised(self, a: "Tensor", b: "Tensor") -> Operands:
        of_a, of_b = tensor_scale(a), tensor_scale(b)
        stored = super().quantised(a / TENSOR.spread(of_a, a), b / TENSOR.spread(of_b, b))
        return stored | dict(zip(_TENSOR_SCALES, map(FLOAT32.cast, (of_a, of_b)), strict=True))

    def with_scales(self, a: "Tensor", b: "Tensor", scales: Scales) -> Operands:
        ones = zip(_TENSOR_SCALES, map(TENSOR.ones, (a, b)), strict=True)
        stored = {name: FLOAT32.cast(scales.get(name, one)) for name, one in ones}
        return super().with_scales(a, b, scales) | stored

    def matrices(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        pairs = zip(super().matrices(operands), _TENSOR_SCALES, strict=True)
        a, b = (matrix * TENSOR.spread(operands[name], matrix) for matrix, name in pairs)
        return a, b

    def rescaled(self, operands: Operands) -> Operands | None:
        return super().rescaled(operands | {name: operands[name] / 8 for name in _TENSOR_SCALES})

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        yield from super().scale_probes(draws, shape)
        # Twelve bits, so that a scale that passed through a 16-bit type shows.
        drawn = (draws.integers(1, 2, 2**10, 2**11 - 1)[0] * 2 + 1) / 2**13
        scales = dict(zip(_TENSOR_SCALES, (drawn[0], drawn[1] * 8), strict=True))
        store = self.beside(*small_integers(draws, *shape))
        yield scale_probe(self, store, scales, self.scales_advice)

    def range_probes(self, draws: "Draws", shape: Shape, output: Number) -> Iterator[Probe]:
        a, b = self.selection(draws, shape)
        store, one = self.beside(a, b), a.new_ones(())
        ones_a, ones_b = self.blocks[0].ones(a), self.blocks[1].ones(b)
        # One scale all along K, so that each is selected.
        for values in every_e4m3_scale(draws.device).split(shape.m):
            yield range_probe(store, {"scale_a": ones_a * draws.choices(shape.m, 1, values)})
        for values in every_e4m3_scale(draws.device).split(shape.n):
            yield range_probe(store, {"scale_b": ones_b * draws.choices(1, shape.n, values)})
        for end in (2.0**E4M3.min_exponent, E4M3.largest):
            both = {"scale_a": ones_a * end, "scale_b": ones_b * end}
            yield range_probe(store, both | {"tensor_scale_a": one / 16 if end > 1 else one})
        for far in (_FAR, 1 / _FAR):
            yield range_probe(store, dict(zip(_TENSOR_SCALES, (one * far, one / far), strict=True)))


FORMAT = Nvfp4
