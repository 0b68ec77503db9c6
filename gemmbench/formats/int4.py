"""Signed INT4 weights, with a scale and a real-valued zero for each group along K."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gemmbench import formats
from gemmbench.formats.base.accumulators import ROUNDING_NOISE
from gemmbench.formats.base.format import Format
from gemmbench.formats.base.numbers import Number, Precision
from gemmbench.formats.base.probes import Evidence, Operands, Probe, one_hot, signed_bias
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.model.spec import Option
from gemmbench.support.declarations import one_of
from gemmbench.support.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

_CODE = Number("int8", fraction_bits=0, min_exponent=0, largest=8, size=1, has_infinity=False)
_USUAL_GROUP = 128
_ENOUGH_TO_SEE_BIAS = 1024
_SHARE_OF_ONE_CODE = 1 / 64  # a misread code spoils a sixteenth of the weights, so never fewer


class Int4(Format):
    """a, b, scales, zeros. B holds K×N int8 codes from -8 to 7: a weight is code·scale + zero."""

    keyword, name = "weights", "int4"
    free_operands = ("a",)
    b = _CODE

    def __init__(
        self,
        activations: Format,
        *,
        scale_dtype: object = None,
        zeros: bool = True,
        group: int = _USUAL_GROUP,
    ) -> None:
        if type(group) is not int or group < 1:
            raise UsageError(f"group must be a positive whole number, not {group!r}.")
        self._activations, self._has_zeros, self._group = activations, bool(zeros), group
        self.a, self.accumulator = activations.a, activations.accumulator
        self.math, self.controls = activations.math, activations.controls
        self._scale = formats.number(
            one_of("scale_dtype", scale_dtype or self.a.name, formats.numbers())
        )
        self.align = (1, 1, group)

    @property
    def output(self) -> Number:
        return self._activations.output

    @property
    def precision(self) -> Precision:
        return self._activations.precision

    @property
    def claim(self) -> str:
        return f"{self.precision.name}×int4"

    @property
    def rounded_to(self) -> Number:
        return self.a

    @property
    def declared(self) -> dict[str, Option]:
        declared = self._activations.declared | {"weights": self.name}
        declared["scale_dtype"] = self._scale.name
        declared.pop("scaling", None)  # activations come with no scale here
        if not self._has_zeros:
            declared["zeros"] = False
        if self._group != _USUAL_GROUP:
            declared["group"] = self._group
        return declared

    def quantised(self, a: "Tensor", b: "Tensor") -> Operands:
        groups = b.view(-1, self._group, b.shape[1])
        if self._has_zeros:
            low, high = groups.amin(1), groups.amax(1)
            scales = self._scale.cast((high - low) * (1 / 15)).double()
            zeros = self._scale.cast(low + 8 * scales).double()
        else:
            scales = self._scale.cast(groups.abs().amax(1) * (1 / 7)).double()
            zeros = scales * 0
        codes = ((groups - zeros[:, None]) / scales[:, None]).nan_to_num().round().clamp(-8, 7)
        return self._stored(a, codes.view(b.shape), scales, zeros)

    def exact(self, a: "Tensor", b: "Tensor") -> Operands:
        ones = a.new_ones(len(b) // self._group, b.shape[1])
        return self._stored(a, b, ones, ones * 0)

    def matrices(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        a, codes = super().matrices(operands)
        groups = codes.reshape(-1, self._group, codes.shape[1])
        groups = groups * operands["scales"].double()[:, None]
        if self._has_zeros:
            groups += operands["zeros"].double()[:, None]
        return a, groups.view(codes.shape)

    def storage_error(self, a: "Tensor", operands: Operands) -> "Tensor":
        """Weights are rounded to the activations' type, and those of one group can round alike."""
        largest = 8 * operands["scales"].double().abs()
        if self._has_zeros:
            largest += operands["zeros"].double().abs()
        groups = a.reshape(len(a), -1, self._group)
        weight = groups.square().sum(2) + groups.sum(2).square()
        unit = max(self.a.unit, self._scale.unit)
        variance: Tensor = weight @ largest.square()
        return variance.sqrt_().mul_(ROUNDING_NOISE * unit)

    def rescaled(self, operands: Operands) -> Operands:
        return operands | {"scales": self._scale.cast(operands["scales"].double() * 2)}

    def code_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        """One-hot activations, so that the output is the weights themselves."""
        m, n, k = shape
        codes = draws.integers(k, n, -8, 7)
        a, chosen = one_hot(m, k, codes.device)

        def explain(seen: Evidence) -> Fault | None:
            shift = 8 * (seen.out - codes[chosen]).mean().sign()
            guesses = {
                "the two codes of each byte are swapped": codes[(chosen ^ 1).clamp(max=k - 1)],
                "its codes are read as unsigned": codes[chosen] % 16,
                "its codes are off by 8": codes[chosen] + shift,
            }
            flaw = next((text for text, due in guesses.items() if (seen.out == due).all()), None)
            if flaw is None and float(seen.wrong.double().mean()) < _SHARE_OF_ONE_CODE:
                return None
            if flaw is None and not seen.passes(self.exact(a, codes * 0 + 3)):
                return Fault(
                    "scales",
                    "It applies its scales wrongly, even when all are 1 and every code is alike: "
                    f"it is wrong in {seen.where} ({seen.example}).{self._mixed_types}",
                )
            return Fault(
                "packing",
                f"It unpacks INT4 wrongly: {flaw or 'codes are misplaced or misread'}, in "
                f"{seen.where} ({seen.example}). Check the nibble order, and that codes run from "
                "-8 to 7.",
            )

        yield Probe(self.exact(a, codes), explain)

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        m, n, k = shape
        codes, groups = draws.integers(k, n, -8, 7), k // self._group
        a, _ = one_hot(m, k, codes.device)

        def probe(part: str, scales: "Tensor", zeros: "Tensor", advice: str) -> Probe:
            def explain(seen: Evidence) -> Fault:
                return Fault(
                    part,
                    f"It applies its {part} wrongly: the weights are wrong in {seen.where} "
                    f"({seen.example}). {advice}{self._mixed_types}",
                )

            return Probe(self._stored(a, codes, scales, zeros), explain)

        def truncation(out: "Tensor", exact: "Tensor") -> Fault | None:
            """It costs about a third of a last place on average, and rounding nothing."""
            bias = float(signed_bias(out - exact, exact))
            if min(m, groups) * n < _ENOUGH_TO_SEE_BIAS or abs(bias) <= self.a.unit / 4:
                return None
            return Fault(
                "scales",
                f"Its scaled weights are biased by {bias:.1e} at {shape}. "
                f"Convert scales and weights to {self.a.name} with round-to-nearest.",
            )

        powers = draws.signs(groups, n) * 2 ** draws.integers(groups, n, -3, 3)
        yield probe(
            "scales", powers, powers * 0, "Check their sign, and their [K/group, N] layout."
        )
        if self._has_zeros:
            zeros = powers * draws.integers(groups, n, -7, 7)
            yield probe("zeros", powers, zeros, "A weight is code·scale + zero.")
        scales = powers * (1 + draws.uniform(groups, n))
        rounded = probe("scales", scales, powers * 0, "They lose more than rounding explains.")
        yield rounded._replace(exact=False, inspect=truncation)

    @property
    def _mixed_types(self) -> str:
        if self._scale == self.a:
            return ""
        return (
            f" Its scales are {self._scale.name} and its activations {self.a.name}: "
            "check the conversions to and from the scales' type."
        )

    def _stored(self, a: "Tensor", codes: "Tensor", scales: "Tensor", zeros: "Tensor") -> Operands:
        stored = super().exact(a, codes) | {"scales": self._scale.cast(scales)}
        return stored | {"zeros": self._scale.cast(zeros)} if self._has_zeros else stored


FORMAT = Int4
