"""NVFP4 weights: E2M1 codes, an E4M3 scale for each 16 along K, and a float32 one for all."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gemmbench.formats.base import microscaled
from gemmbench.formats.base.blocks import TENSOR
from gemmbench.formats.base.format import Format
from gemmbench.formats.base.numbers import E2M1, E4M3, FLOAT32, Number
from gemmbench.formats.base.probes import Operands, Probe
from gemmbench.formats.base.scale_probes import Scales, range_probe, scale_probe
from gemmbench.formats.base.weights import Weights
from gemmbench.model.problem import Shape

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws


class Nvfp4Weights(Weights):
    """a, b, scales, tensor_scale."""

    name, title, code = "nvfp4", "E2M1", E2M1
    misreadings, codes_advice = microscaled.E2M1_MISREADINGS, microscaled.E2M1_ADVICE
    has_signed_scales = False
    scales_advice = "A weight is its code, times its block's E4M3 scale, times the tensor's."

    def __init__(self, activations: Format) -> None:
        super().__init__(activations, microscaled.NVFP4_BLOCK, E4M3)

    def quantised(self, a: "Tensor", b: "Tensor") -> Operands:
        scale = microscaled.tensor_scale(b)
        stored = super().quantised(a, b / TENSOR.spread(scale, b))
        return stored | {"tensor_scale": FLOAT32.cast(scale)}

    def with_scales(self, a: "Tensor", codes: "Tensor", scales: Scales) -> Operands:
        scale = FLOAT32.cast(scales.get("tensor_scale", TENSOR.ones(codes)))
        return super().with_scales(a, codes, scales) | {"tensor_scale": scale}

    def matrices(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        a, b = super().matrices(operands)
        return a, b * TENSOR.spread(operands["tensor_scale"], b)

    def rescaled(self, operands: Operands) -> Operands:
        return super().rescaled(operands) | {"tensor_scale": operands["tensor_scale"] / 8}

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        yield from super().scale_probes(draws, shape)
        store = self.beside(*self.selection(draws, shape))
        scales = {"tensor_scale": FLOAT32.rounded(draws.significands(1, 1, 23)[0, 0] / 8)}
        yield scale_probe(self, store, scales, self.scales_advice)._replace(exact=False)

    def range_probes(self, draws: "Draws", shape: Shape, output: Number) -> Iterator[Probe]:
        a, codes = self.selection(draws, shape)
        store, ones = self.beside(a, codes.sign()), self.block.ones(codes)
        low, high = self.scale_range(FLOAT32, output)
        scales = microscaled.every_e4m3_scale(draws.device)
        for some in scales[(scales == 0) | (scales >= 2.0**low)].split(shape.n):
            yield range_probe(store, {"scales": ones * draws.choices(1, shape.n, some)})
        for exponent in (low, high - 1):
            yield range_probe(store, {"tensor_scale": TENSOR.ones(codes) * 2.0**exponent})


FORMAT = Nvfp4Weights
