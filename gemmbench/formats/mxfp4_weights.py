"""MXFP4 weights: E2M1 codes, with a power of two for each 32 along K."""

from gemmbench.formats.base import microscaled
from gemmbench.formats.base.format import Decoded, Format
from gemmbench.formats.base.numbers import E2M1, E8M0
from gemmbench.formats.base.probes import Operands
from gemmbench.formats.base.weights import Weights


class Mxfp4Weights(Weights):
    name, title, code = "mxfp4", "E2M1", E2M1
    misreadings, codes_advice = microscaled.E2M1_MISREADINGS, microscaled.E2M1_ADVICE
    least_bits, has_signed_scales, scales_advice = 1, False, microscaled.E8M0_ADVICE

    def __init__(self, activations: Format) -> None:
        super().__init__(activations, microscaled.MX_BLOCK, E8M0)

    def storage_error(self, operands: Operands, decoded: Decoded) -> float:
        """Every weight is exact in the activations' type."""
        return 0.0


FORMAT = Mxfp4Weights
