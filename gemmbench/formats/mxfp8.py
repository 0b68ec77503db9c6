"""MXFP8: E4M3, with a power of two for each 32 along K."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gemmbench.formats.base.accumulators import Fp8Accumulator
from gemmbench.formats.base.code_probes import every_fp8_code
from gemmbench.formats.base.microscaled import MX_BLOCK, Microscaled
from gemmbench.formats.base.numbers import E4M3, Number
from gemmbench.formats.base.probes import Probe
from gemmbench.model.problem import Shape

if TYPE_CHECKING:
    from gemmbench.formats.base.draws import Draws


class _BlockAccumulator(Fp8Accumulator):
    """Hopper can add one block in its FP8 tensor cores, and must then scale it in float32."""

    @property
    def advice(self) -> str:
        return "Add each block's sum in float32."


class Mxfp8(Microscaled):
    name, a, math = "mxfp8", E4M3, "fp8"
    accumulator = _BlockAccumulator(run=MX_BLOCK)

    def range_probes(self, draws: "Draws", shape: Shape, output: Number) -> Iterator[Probe]:
        yield from super().range_probes(draws, shape, output)
        yield from every_fp8_code(self, draws, shape)


FORMAT = Mxfp8
