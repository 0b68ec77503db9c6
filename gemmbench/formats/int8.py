"""INT8 in both operands: an exact int32 product, or W8A8 with scales and A's zero points."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gemmbench.formats.base.accumulators import Accumulator, IntegerAccumulator
from gemmbench.formats.base.code_probes import Misreadings, every_code
from gemmbench.formats.base.format import Control, Decoded, Format
from gemmbench.formats.base.numbers import INT8, INT32, Number
from gemmbench.formats.base.probes import Evidence, Operands, Probe, small_integers
from gemmbench.formats.base.scale_probes import Scales
from gemmbench.formats.base.scaled import BLOCKS, LEAST_SCALE, Scaled
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.model.spec import Option
from gemmbench.support.declarations import one_of
from gemmbench.support.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

_STEPS_A_UNIT = 32  # with no scales, so that normal values fill the codes' range
_MISREADINGS: Misreadings = {"its codes are read as unsigned": lambda codes: codes % 256}


class Int8(Scaled):
    """a, b. With scaling, then scale_a and scale_b, and with zero_point, then zero_a."""

    name = math = "int8"
    a = INT8
    free_operands, fixes_its_scales = (), True
    controls = (
        Control("cublas-int8", name, kernel="torch-int8"),
        Control("cublas-bfloat16", "bfloat16"),
    )

    def __init__(self, *, scaling: str | None = None, zero_point: bool = False) -> None:
        self._scaling = scaling and one_of("int8's scaling", scaling, BLOCKS)
        self._has_zero = bool(zero_point)
        if zero_point and not scaling:
            raise UsageError('zero_point=True needs scaling="tensor" or "row", to give it a shape.')
        self.accumulator = IntegerAccumulator()
        if self._scaling:
            self.blocks = BLOCKS[self._scaling]
            # The sum is rounded to float32 before it is scaled, so it may be kept there too.
            self.accumulator = Accumulator("int32 or float32", largest_factor=127)

    @property
    def output(self) -> Number:
        return super().output if self._scaling else INT32

    @property
    def declared(self) -> dict[str, Option]:
        declared = {"scaling": self._scaling, "zero_point": self._has_zero}
        return {key: value for key, value in declared.items() if value}

    def quantised(self, a: "Tensor", b: "Tensor") -> Operands:
        if not self._scaling:
            return self.exact(a * _STEPS_A_UNIT, b * _STEPS_A_UNIT)
        stored, block = super().quantised(a, b), self.blocks[0]
        if not self._has_zero:
            return stored
        low, high = -block.largest(-a).clamp(min=0), block.largest(a).clamp(min=0)
        scales = self.scale.rounded(((high - low) / 255).clamp(min=LEAST_SCALE))
        zeros = INT8.rounded(-128 - low / scales)
        codes = INT8.cast(a / block.spread(scales, a) + block.spread(zeros, a))
        return stored | {"a": codes, "scale_a": self.scale.cast(scales), "zero_a": zeros.int()}

    def with_scales(self, a: "Tensor", b: "Tensor", scales: Scales) -> Operands:
        if not self._scaling:
            return Format.exact(self, a, b)
        stored = super().with_scales(a, b, scales)
        return stored | {"zero_a": (stored["scale_a"] * 0).int()} if self._has_zero else stored

    def matrices(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        return super().matrices(operands) if self._scaling else self.unscaled(operands)

    def unscaled(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        a, b = super().unscaled(operands)
        return (a - self.blocks[0].spread(operands["zero_a"], a) if self._has_zero else a), b

    def storage_error(self, operands: Operands, decoded: Decoded) -> "Tensor | float":
        """The zero points' share is a sum of its own, which is taken off again."""
        if not self._has_zero:
            return 0.0
        a, b, _, _, multiply = decoded
        shift = operands["zero_a"] * operands["scale_a"].double()
        shift = self.blocks[0].spread(shift, a).expand_as(a)
        size, spread = multiply(shift, b).abs(), multiply(shift.square(), b.square()).sqrt()
        return 2 * self.accumulator.error(size, spread, lambda: size, a.shape[-1])

    def rescaled(self, operands: Operands) -> Operands | None:
        if self._has_zero:
            operands = operands | {"zero_a": operands["zero_a"] + 1}
        return super().rescaled(operands) if self._scaling else None

    def code_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        for operand in "ba":
            yield every_code(self, draws, shape, operand, title="INT8", misreadings=_MISREADINGS)

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        if self._scaling:
            yield from super().scale_probes(draws, shape)
        if self._has_zero:
            zeros = INT8.every_value(draws.device)
            size = self.blocks[0].counts(shape.m, shape.k)
            drawn = draws.choices(*size, zeros[zeros != 0])
            yield self._zero_probe(draws, shape, drawn)
            # Columns of one sign, whose sums a narrow type cannot hold.
            columns = draws.integers(shape.k, shape.n, 0, 127)
            yield self._zero_probe(draws, shape, drawn, columns)._replace(exact=False)

    def range_probes(self, draws: "Draws", shape: Shape, output: Number) -> Iterator[Probe]:
        if self._scaling:
            yield from super().range_probes(draws, shape, output)
        if self._has_zero:
            rows, _ = self.blocks[0].counts(shape.m, shape.k)
            zeros = draws.choices(-(-256 // rows) * rows, 1, INT8.every_value(draws.device))
            yield from (self._zero_probe(draws, shape, some) for some in zeros.split(rows))

    def _zero_probe(
        self, draws: "Draws", shape: Shape, zeros: "Tensor", b: "Tensor | None" = None
    ) -> Probe:
        """A code less its zero point needs nine bits. The scales are powers of two, and not 1."""
        m, n, k = shape
        a = draws.integers(m, k, -128, 127)
        b = small_integers(draws, n, 1, k)[0].t() if b is None else b
        scales = {"scale_a": self.blocks[0].ones(a) / 8, "scale_b": self.blocks[1].ones(b) / 2}
        neutral = self.with_scales(a, b, scales)

        def explain(seen: Evidence) -> Fault | None:
            if not seen.passes(neutral):
                return None
            mistakes = {
                " It leaves zero_a out.": a,
                " It adds zero_a.": a + zeros,
                " It uses the first row's for all.": a - zeros[0],
                " A code less its zero point wraps round in int8.": (a - zeros + 128) % 256 - 128,
                " It does not scale their share by scale_a.": a - zeros * 8,
            }
            how = next((words for words, x in mistakes.items() if seen.shows(x @ b / 16)), "")
            return Fault(
                "zeros",
                f"It applies its zero points wrongly, in {seen.where}: {seen.example}. It is right "
                f"when they are 0.{how} A is (a − zero_a)·scale_a.",
            )

        return Probe(neutral | {"zero_a": self.blocks[0].squeezed(zeros).int()}, explain)


FORMAT = Int8
