"""What MXFP8, MXFP4 and NVFP4 share: a one-byte scale for each short run along K."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from gemmbench.formats.base.blocks import TENSOR, Block
from gemmbench.formats.base.code_probes import NIBBLES, Misreadings, every_code
from gemmbench.formats.base.format import Control
from gemmbench.formats.base.numbers import E2M1, E4M3, E8M0, FLOAT32, Precision
from gemmbench.formats.base.probes import Probe
from gemmbench.formats.base.scaled import LEAST_SCALE, Scaled
from gemmbench.model.problem import Shape

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

MX_BLOCK, NVFP4_BLOCK = 32, 16
E2M1_MISREADINGS: Misreadings = {**NIBBLES, "the sign bit is dropped": lambda values: values.abs()}
E2M1_ADVICE = (
    "Check the nibble order. A code is a sign bit, and then an index into 0, 0.5, 1, 1.5, 2, 3, 4 "
    "and 6."
)
E8M0_ADVICE = "A scale is 2^(byte − 127), for each 32 along K, and is not swizzled."


class Microscaled(Scaled):
    depth: ClassVar[int] = MX_BLOCK
    fixes_its_scales = True
    scale, powers_of_two, scales_advice = E8M0, True, E8M0_ADVICE

    def __init__(self) -> None:
        self.blocks, self.align = (Block(1, self.depth), Block(self.depth, 1)), (1, 1, self.depth)
        self.controls = (
            Control(f"torch-scaled-{self.name}", self.name, kernel=f"torch-{self.name}"),
            Control("cublas-bfloat16", "bfloat16"),
        )

    @property
    def precision(self) -> Precision:
        return Precision(self.name, self.a.fraction_bits)


class Fp4(Microscaled):
    a, math, free_operands = E2M1, "fp4", ()

    def code_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        for operand in "ba":
            yield every_code(
                self,
                draws,
                shape,
                operand,
                title="E2M1",
                misreadings=E2M1_MISREADINGS,
                advice=E2M1_ADVICE,
            )


def tensor_scale(values: "Tensor") -> "Tensor":
    """NVFP4's, at which the largest value takes the largest code and the largest block scale."""
    largest = TENSOR.largest(values.abs()) / (E2M1.largest * E4M3.largest)
    return FLOAT32.rounded(largest.clamp(min=LEAST_SCALE))


def every_e4m3_scale(device: str) -> "Tensor":
    """With the subnormal ones, which real checkpoints hold."""
    values = E4M3.every_value(device)
    return values[~values.signbit()]
