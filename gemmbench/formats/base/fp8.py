"""What the FP8 formats share: float32 scales for each tensor, row and column, or block."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gemmbench import formats
from gemmbench.formats.base.accumulators import FP8_PROMOTION, Fp8Accumulator
from gemmbench.formats.base.blocks import Block
from gemmbench.formats.base.code_probes import every_fp8_code
from gemmbench.formats.base.format import Control
from gemmbench.formats.base.numbers import Number
from gemmbench.formats.base.probes import Probe
from gemmbench.formats.base.scaled import BLOCKS, Scaled
from gemmbench.model.problem import Shape
from gemmbench.model.spec import Option
from gemmbench.support.declarations import one_of
from gemmbench.support.errors import UsageError

if TYPE_CHECKING:
    from gemmbench.formats.base.draws import Draws

USUAL_BLOCK = (1, 128, 128)  # rows of A, columns of B, and K


class Fp8(Scaled):
    math = "fp8"

    def __init__(
        self,
        *,
        scaling: str = "tensor",
        block: Any = None,
        scale_dtype: object = None,
        fast_accumulation: bool = False,
        b_dtype: object = None,
    ) -> None:
        peers = {kind.name: kind.a for kind in formats.kinds() if issubclass(kind, Fp8)}
        self._b = peers[one_of("b_dtype", b_dtype or self.name, peers)]
        self._scaling = one_of("scaling", scaling or "tensor", (*BLOCKS, "block"))
        self._block, self._fast = _checked(block, self._scaling), bool(fast_accumulation)
        run = FP8_PROMOTION
        if self._scaling == "block":
            rows, columns, depth = self._block
            self.blocks, run = (Block(rows, depth), Block(depth, columns)), max(run, depth)
            self.scales_advice = f"Each block of {depth} along K has its own float32 scales."
            one_of("scale_dtype", scale_dtype or "float32", ("float32", "e8m0"))
        else:
            self.blocks = BLOCKS[self._scaling]
        self.powers_of_two = scale_dtype == "e8m0"
        self.accumulator = Fp8Accumulator(fast=self._fast, run=run)
        fast = "-fast" * self._fast
        # With a scale for each tensor, since row scales take some releases of torch off cuBLAS.
        self.controls = (
            Control(f"cublas-fp8{fast}", "float8_e4m3fn", kernel=f"torch-fp8-tensor{fast}"),
            Control("cublas-bfloat16", "bfloat16"),
        )
        if self._scaling == "block":
            blocks = Control("cublas-fp8-block", "float8_e4m3fn", kernel="torch-fp8-block")
            self.controls = (blocks, *self.controls)

    @property
    def b(self) -> Number:
        return self._b

    @property
    def claim(self) -> str:
        return "×".join(dict.fromkeys((self.a.name, self.b.name)))

    @property
    def declared(self) -> dict[str, Option]:
        declared: dict[str, Option] = {"scaling": self._scaling}
        if self._block != USUAL_BLOCK:
            declared["block"] = self._block
        if self.powers_of_two:
            declared["scale_dtype"] = "e8m0"
        if self._fast:
            declared["fast_accumulation"] = True
        if self.b != self.a:
            declared["b_dtype"] = self.b.name
        return declared

    def range_probes(self, draws: "Draws", shape: Shape, output: Number) -> Iterator[Probe]:
        yield from super().range_probes(draws, shape, output)
        yield from every_fp8_code(self, draws, shape)


def _checked(block: Any, scaling: str) -> tuple[int, ...]:
    if block is None:
        return USUAL_BLOCK
    if scaling != "block":
        raise UsageError(f'block= is for scaling="block", and not for scaling="{scaling}".')
    sizes = tuple(block) if isinstance(block, tuple | list) else ()
    if len(sizes) != 3 or not all(type(size) is int and size > 0 for size in sizes):
        raise UsageError(
            "block is three positive whole numbers: a block's rows of A, its columns of B and its "
            f"K, such as {USUAL_BLOCK}. It is not {block!r}."
        )
    return sizes
