"""Unsigned INT4 weights with whole zero points, as in GPTQ and AWQ."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gemmbench.formats.base.code_probes import NIBBLES, Misreadings
from gemmbench.formats.base.int4 import Int4Weights
from gemmbench.formats.base.probes import Evidence, Operands, Probe
from gemmbench.formats.base.scale_probes import Scales
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

_MIDDLE = 8  # the zero point of symmetric weights. Codes are handled less this, as signed ones
_MISREADINGS: Misreadings = {
    **NIBBLES,
    "its codes are read as signed": lambda codes: codes - 16 * (codes >= 0),
}
_DEFINITION = "A weight is (code − zero point)·scale, and zero points are stored as they are."
_SHARE_OF_ONE_POINT = 4  # a fault is put down to certain zero points if there are at most these


class Uint4(Int4Weights):
    """a, b, scales, zero_points. Codes and zero points are uint8, from 0 to 15."""

    name, title, misreadings = "uint4", "INT4", _MISREADINGS
    codes_advice = "Check the nibble order, and that codes run from 0 to 15."

    def quantised(self, a: "Tensor", b: "Tensor") -> Operands:
        if not self.has_zeros:
            return super().quantised(a, b)
        block = self.block
        low, high = -block.largest(-b).clamp(min=0), block.largest(b).clamp(min=0)
        scales = self.scale.rounded((high - low) / 15)
        points = (-low / scales).nan_to_num_(0).round().clamp(0, 15)
        codes = b / block.spread(scales, b) + block.spread(points, b) - _MIDDLE
        return self.with_scales(a, codes, {"scales": scales, "zero_points": points})

    def with_scales(self, a: "Tensor", codes: "Tensor", scales: Scales) -> Operands:
        stored = super().with_scales(a, codes, scales)
        stored["b"] = (stored["b"] + _MIDDLE).byte()
        points = scales.get("zero_points", self.block.ones(codes) * _MIDDLE)
        return stored | {"zero_points": points.byte().contiguous()} if self.has_zeros else stored

    def unscaled(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        a, codes = super().unscaled(operands)
        if not self.has_zeros:
            return a, codes - _MIDDLE
        return a, codes - self.block.spread(operands["zero_points"], codes)

    def largest_terms(self, operands: Operands) -> "Tensor":
        largest: Tensor = 15 * operands["scales"].double().abs()
        return largest

    def rescaled(self, operands: Operands) -> Operands:
        moved = {"zero_points": operands["zero_points"] - 1} if self.has_zeros else {}
        return super().rescaled(operands) | moved

    def code_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        """A zero point that is always misread shows here already, as a shift of every code."""
        (probe,) = super().code_probes(draws, shape)
        a, weights = self.matrices(probe.operands)

        def explain(seen: Evidence) -> Fault | None:
            for point in range(-_MIDDLE, 2 * _MIDDLE + 1):
                if seen.shows(a @ (weights + _MIDDLE - point)):
                    return _fault(seen, f" It takes a zero point of {_MIDDLE} for {point}.")
            return probe.explain(seen)

        yield probe._replace(explain=explain)

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        yield from super().scale_probes(draws, shape)
        if not self.has_zeros:
            return
        a, codes = self.selection(draws, shape)
        powers = self.powers_of_two(draws, shape)
        points = draws.choices(len(powers), shape.n, self.code.every_value(draws.device) + _MIDDLE)

        def explain(seen: Evidence) -> Fault:
            used = (a.abs() @ self.block.spread(points, codes).expand_as(codes)).expand_as(seen.out)
            culprits = [f"{point:g}" for point in used[seen.wrong].unique().tolist()]
            if seen.shows(a @ (codes * self.block.spread(powers, codes))):
                return _fault(seen, f" It takes every one for {_MIDDLE}.")
            if len(culprits) <= _SHARE_OF_ONE_POINT and len(used.unique()) > 2 * len(culprits):
                return _fault(seen, f" It is wrong only where that is {' or '.join(culprits)}.")
            return _fault(seen, " Check their order, and their [K/group, N] layout.")

        yield Probe(self.with_scales(a, codes, {"scales": powers, "zero_points": points}), explain)


def _fault(seen: Evidence, how: str) -> Fault:
    return Fault(
        "zeros",
        f"It applies its zero points wrongly, in {seen.where}: {seen.example}.{how} {_DEFINITION}",
    )


FORMAT = Uint4
