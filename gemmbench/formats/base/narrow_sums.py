"""16-bit formats, whose sums torch's flags let cuBLAS keep in the operands' own type."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gemmbench.formats.base.accumulators import ROUNDING_NOISE, Accumulator
from gemmbench.formats.base.format import Format
from gemmbench.formats.base.probes import Evidence, Probe
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.model.spec import Option
from gemmbench.support.declarations import one_of

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

# Split K gives each part at least one tile. Parts past this many are added in float32, and the
# roundings of those cost no more for being many.
_SHORTEST_PART, _MOST_PARTS = 32, 64
_RUNNING_SUM_SIZE = 1.5  # in spreads, beside the sum's own size
# So few neighbours along K always fall in one part, and sums of such integers need 14 bits.
_NEIGHBOURS, _LARGEST_NEIGHBOUR = 4, 63
_CLAIMS = {"partial": ", narrow partial sums", "all": ", narrow sums"}


@dataclass(frozen=True)
class NarrowSums(Accumulator):
    """Float32 within each part of a split K, and `narrow_bits` between parts or throughout."""

    narrow_bits: int = 7
    throughout: bool = False
    largest_factor: int = 3

    @property
    def exact_sum(self) -> int:
        """A quarter of the integers that the narrow type holds: ten deviations to spare."""
        return 1 << self.narrow_bits - 1

    @property
    def advice(self) -> str:
        return "Even the narrow sums that are allowed hold these integers."

    def narrowing(self, k: int) -> float:
        """The relative error that the narrow roundings may add to a sum of random signs."""
        return self._narrow_unit * math.sqrt(self._roundings(k)) / 2

    def error(
        self, size: "Tensor", spread: "Tensor", mass: Callable[[], "Tensor"], k: int
    ) -> "Tensor":
        roundings = self._roundings(k)
        # Where products agree in sign, parts are alike, and so may all round one way.
        steps = ROUNDING_NOISE * math.sqrt(roundings) + roundings * (size / mass()).nan_to_num_(0)
        narrow = self._narrow_unit * steps * (size + _RUNNING_SUM_SIZE * spread)
        return super().error(size, spread, mass, k) + narrow

    @property
    def _narrow_unit(self) -> float:
        return 2.0 ** -(self.narrow_bits + 1)

    def _roundings(self, k: int) -> int:
        return k if self.throughout else min(math.ceil(k / _SHORTEST_PART), _MOST_PARTS)


class SixteenBits(Format):
    """`narrow_sums` is "partial" for those of a split K, as torch allows by default, or "all"."""

    def __init__(self, *, narrow_sums: str = "") -> None:
        self._narrow = narrow_sums and one_of("narrow_sums", narrow_sums, _CLAIMS)
        if self._narrow:
            bits, throughout = self.a.fraction_bits, self._narrow == "all"
            self.accumulator = NarrowSums(narrow_bits=bits, throughout=throughout)

    @property
    def claim(self) -> str:
        return self.name + _CLAIMS.get(self._narrow, "")

    @property
    def declared(self) -> dict[str, Option]:
        return {"narrow_sums": self._narrow} if self._narrow else {}

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        """The other exact sums now fit the narrow type, so none of them has to be rounded."""
        if self._narrow != "partial":
            return
        m, n, k = shape
        a = draws.integers(m, k, 0, _LARGEST_NEIGHBOUR)
        b = draws.integers(k, n, -_LARGEST_NEIGHBOUR, _LARGEST_NEIGHBOUR)
        a[:, _NEIGHBOURS:] = 0

        def explain(seen: Evidence) -> Fault:
            return Fault(
                "accumulator",
                f"Sums of {_NEIGHBOURS} neighbouring products are not rounded once, to nearest, in "
                f"{seen.where}: {seen.example}. Only the parts of a split K may be narrowed. Look "
                f"for an accumulator in {self.name}, or an output that is truncated.",
            )

        yield Probe(self.exact(a, b), explain)
