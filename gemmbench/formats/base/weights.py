"""What the formats share in which only the weights are quantised, in groups along K."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, ClassVar

from gemmbench import formats
from gemmbench.formats.base.accumulators import ROUNDING_NOISE
from gemmbench.formats.base.blocks import WHOLE, Block
from gemmbench.formats.base.code_probes import Misreadings, every_code
from gemmbench.formats.base.format import Decoded, Format
from gemmbench.formats.base.numbers import E8M0, Number, Precision
from gemmbench.formats.base.probes import Operands, Probe, one_hot, signed_bias
from gemmbench.formats.base.scale_probes import Scales, Store, range_probe, scale_probe
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.model.spec import Option
from gemmbench.support.declarations import one_of
from gemmbench.support.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

_ENOUGH_TO_SEE_BIAS = 1024


class Weights(Format):
    """a, b, scales. A weight is what its code stands for, times its group's scale."""

    keyword, fixes_its_scales = "weights", True
    free_operands = strided_operands = ("a",)
    code: ClassVar[Number]
    title: ClassVar[str]  # of the codes, in a diagnosis
    misreadings: ClassVar[Misreadings] = {}
    codes_advice: ClassVar[str] = ""
    scales_advice: ClassVar[str] = "Check their sign, and their [K/group, N] layout."
    # A kernel may convert codes to the activations' type, which needs this many fraction bits.
    least_bits: ClassVar[int] = 3
    has_signed_scales: ClassVar[bool] = True
    # A kernel may scale a code and its zero apart, and each may be 2 to this power times a weight.
    headroom: ClassVar[int] = 0
    # The activations come with no scale here, so any other `scaling=` would mean nothing.
    scalings: ClassVar[tuple[str, ...]] = ("tensor",)

    def __init__(self, activations: Format, group: int, scale: Number) -> None:
        chosen = f"weights={self.name!r}"
        if activations.name not in formats.floats():
            raise UsageError(
                f"{chosen} is for floating-point activations with no scales, and "
                f"dtype={activations.name!r} says how both A and B are stored."
            )
        if activations.a.fraction_bits < self.least_bits:
            raise UsageError(f"{chosen} has codes that {activations.name} cannot hold.")
        if (scaling := activations.declared.get("scaling", "tensor")) not in self.scalings:
            raise UsageError(f"scaling={scaling!r} is not for {chosen}, where A has no scale.")
        self._activations, self.block, self.scale = activations, Block(group, 1), scale
        self.a, self.accumulator = activations.a, activations.accumulator
        self.math, self.controls = activations.math, activations.controls
        self.align = (1, 1, 1 if group == WHOLE else group)

    @property
    def b(self) -> Number:
        return self.code

    @property
    def output(self) -> Number:
        return self._activations.output

    @property
    def precision(self) -> Precision:
        return self._activations.precision

    @property
    def claim(self) -> str:
        return f"{self.precision.name}×{self.name}"

    @property
    def rounded_to(self) -> Number:
        return self.a

    @property
    def declared(self) -> dict[str, Option]:
        declared = self._activations.declared | {"weights": self.name}
        return {key: value for key, value in declared.items() if key != "scaling"}

    def quantised(self, a: "Tensor", b: "Tensor") -> Operands:
        scales = self.scale.rounded(self.block.largest(b.abs()) / self.code.largest)
        codes = (b / self.block.spread(scales, b)).nan_to_num_(0)
        return self.with_scales(a, codes, {"scales": scales})

    def exact(self, a: "Tensor", b: "Tensor") -> Operands:
        return self.with_scales(a, b, {})

    def with_scales(self, a: "Tensor", codes: "Tensor", scales: Scales) -> Operands:
        """Those that are not given leave the codes as they are."""
        stored = self.scale.cast(scales.get("scales", self.block.ones(codes)))
        return super().exact(a, codes) | {"scales": stored}

    def matrices(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        a, codes = self.unscaled(operands)
        return a, codes * self.block.spread(self.scale.read(operands["scales"]), codes)

    def unscaled(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        return super().matrices(operands)

    def storage_error(self, operands: Operands, decoded: Decoded) -> "Tensor | float":
        """A weight and its scale may be rounded to the activations' type, or else the sum."""
        noise = ROUNDING_NOISE * math.sqrt(2) * decoded.spread
        return (noise + decoded.value.abs()) * self.a.unit

    def rescaled(self, operands: Operands) -> Operands:
        return operands | {"scales": self.scale.cast(self.scale.read(operands["scales"]) * 2)}

    def code_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        yield every_code(
            self,
            draws,
            shape,
            "b",
            title=self.title,
            misreadings=self.misreadings,
            advice=self.codes_advice,
            scales_advice=self.mixed_types,
        )

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        """One-hot activations, so that the output is the weights themselves."""
        a, codes = self.selection(draws, shape)
        store, powers = self.beside(a, codes), self.powers_of_two(draws, shape)
        yield scale_probe(self, store, {"scales": powers}, self.scales_advice + self.mixed_types)
        if self.scale is E8M0:
            return

        def truncation(out: "Tensor", exact: "Tensor") -> Fault | None:
            """It costs about a third of a last place on average, and rounding nothing."""
            bias = float(signed_bias(out - exact, exact))
            unit = max(self.a.unit, 2.0 ** -(self.precision.least_bits - 2))
            if min(shape.m, len(powers)) * shape.n < _ENOUGH_TO_SEE_BIAS or abs(bias) <= unit / 4:
                return None
            return Fault(
                "scales",
                f"Its scaled weights are biased by {bias:.1e} at {shape}. "
                f"Convert scales and weights to {self.a.name} with round-to-nearest.",
            )

        scales = self.scale.rounded(powers * (1 + draws.uniform(*powers.shape)))
        advice = f"They lose more than rounding explains.{self.mixed_types}"
        rounded = scale_probe(self, store, {"scales": scales}, advice)
        yield rounded._replace(exact=False, inspect=truncation)

    def range_probes(self, draws: "Draws", shape: Shape, output: Number) -> Iterator[Probe]:
        a, codes = self.selection(draws, shape)
        signs, ones = codes.sign(), self.block.ones(codes)
        low, high = self.scale_range(self.scale, output)
        yield range_probe(self.beside(a, signs), {"scales": ones * 2.0**low})
        # An activation may double a value on its way.
        yield range_probe(self.beside(a / 2, signs), {"scales": ones * 2.0**high})
        if self.scale is E8M0 and low == E8M0.min_exponent:  # byte 0, with weights that are normal
            scales = {"scales": ones * 2.0 ** (low - 1)}
            yield range_probe(self.beside(a, signs * 4), scales, special=True)

    def scale_range(self, scale: Number, output: Number) -> tuple[int, int]:
        """The exponents between which a weight is normal in each type that it passes through."""
        types = (self.precision.range_of or self.a, output, formats.number("float32"))
        low = max(number.min_exponent for number in (scale, *types))
        high = min(number.max_exponent for number in types) - self.headroom
        return low, min(high, scale.max_exponent - self.headroom)

    def selection(self, draws: "Draws", shape: Shape) -> tuple["Tensor", "Tensor"]:
        m, n, k = shape
        values = self.code.every_value(draws.device)
        codes = values[draws.integers(k, n, 0, len(values) - 1).long()]
        return one_hot(m, k, draws.device)[0] * draws.signs(m, 1), codes

    def powers_of_two(self, draws: "Draws", shape: Shape) -> "Tensor":
        size = self.block.counts(shape.k, shape.n)
        powers = 2 ** draws.integers(*size, -3, 3)
        return powers * draws.signs(*size) if self.has_signed_scales else powers

    def beside(self, a: "Tensor", codes: "Tensor") -> Store:
        return lambda scales: self.with_scales(a, codes, scales)

    @property
    def mixed_types(self) -> str:
        if self.scale == self.a or not self.has_signed_scales:
            return ""
        return (
            f" Its scales are {self.scale.name} and its activations {self.a.name}: "
            "check the conversions to and from the scales' type."
        )


def scale_type(activations: Format, scale_dtype: object) -> Number:
    name = scale_dtype or (activations.name if activations.name in formats.floats() else "float32")
    return formats.number(one_of("scale_dtype", name, formats.floats()))
