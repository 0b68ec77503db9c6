"""What the FP8 formats share: float32 scales for each tensor, or each row of A and column of B."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gemmbench import formats
from gemmbench.formats.base.accumulators import Fp8Accumulator
from gemmbench.formats.base.format import Control, Format
from gemmbench.formats.base.numbers import Number
from gemmbench.formats.base.probes import Evidence, Operands, Probe, small_integers
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.model.spec import Option
from gemmbench.support.declarations import one_of

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

_LEAST_SCALE = 2.0**-60  # for a row of zeros


class Fp8(Format):
    """a, b, scale_a, scale_b, for scale_a · (A @ B) · scale_b."""

    can_be_output = False
    math = "fp8"

    def __init__(
        self, *, scaling: str = "tensor", fast_accumulation: bool = False, b_dtype: object = None
    ) -> None:
        peers = {kind.name: kind.a for kind in formats.kinds() if issubclass(kind, Fp8)}
        self._b = peers[one_of("b_dtype", b_dtype or self.name, peers)]
        self._by_row = one_of("scaling", scaling or "tensor", ("tensor", "row")) == "row"
        self._fast = bool(fast_accumulation)
        self.accumulator = Fp8Accumulator(fast=self._fast)
        self.controls = (
            Control(
                f"cublas-fp8{'-fast' * self._fast}", "float8_e4m3fn", scaled=True, fast=self._fast
            ),
            Control("cublas-bfloat16", "bfloat16"),
        )

    @property
    def b(self) -> Number:
        return self._b

    @property
    def output(self) -> Number:
        return formats.number("bfloat16")

    @property
    def claim(self) -> str:
        return "×".join(dict.fromkeys((self.a.name, self.b.name)))

    @property
    def declared(self) -> dict[str, Option]:
        declared: dict[str, Option] = {"scaling": "row" if self._by_row else "tensor"}
        if self._fast:
            declared["fast_accumulation"] = True
        if self.b != self.a:
            declared["b_dtype"] = self.b.name
        return declared

    def quantised(self, a: "Tensor", b: "Tensor") -> Operands:
        scale_a, scale_b = self._scale(a, self.a, along=1), self._scale(b, self.b, along=0)
        return self._scaled(a / scale_a, b / scale_b, scale_a, scale_b)

    def exact(self, a: "Tensor", b: "Tensor") -> Operands:
        sizes = ((len(a), 1), (1, b.shape[1])) if self._by_row else ((), ())
        return self._scaled(a, b, *map(a.new_ones, sizes))

    def matrices(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        a, b = super().matrices(operands)
        return a * operands["scale_a"].double(), b * operands["scale_b"].double()

    def rescaled(self, operands: Operands) -> Operands:
        return operands | {name: operands[name] * 2 for name in ("scale_a", "scale_b")}

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        # Twelve bits, so that a scale that passed through a 16-bit type shows.
        scale_a, scale_b = (
            draws.integers(*size, 2**11, 2**12) * 2 ** draws.integers(*size, low, low + 2)
            for size, low in (((shape.m, 1), -16), ((1, shape.n), -11))
        )
        if not self._by_row:
            scale_a, scale_b = scale_a[0, 0], scale_b[0, 0]

        def explain(seen: Evidence) -> Fault:
            return Fault(
                "scales",
                f"It applies its scales wrongly, in {seen.where}: {seen.example}. "
                "The product is scale_a · (A @ B) · scale_b, with both scales kept in float32.",
            )

        yield Probe(self._scaled(*small_integers(draws, *shape), scale_a, scale_b), explain)

    def _scaled(self, a: "Tensor", b: "Tensor", scale_a: "Tensor", scale_b: "Tensor") -> Operands:
        return super().exact(a, b) | {"scale_a": scale_a.float(), "scale_b": scale_b.float()}

    def _scale(self, values: "Tensor", number: Number, along: int) -> "Tensor":
        largest = values.abs().amax(along, keepdim=True) if self._by_row else values.abs().max()
        return (largest * (1 / number.largest)).clamp(min=_LEAST_SCALE).float()
