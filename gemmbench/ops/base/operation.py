"""What the judge asks of an operation. The defaults are those of one plain product."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from gemmbench.formats.base.format import Format
from gemmbench.formats.base.numbers import Number
from gemmbench.formats.base.probes import Operands, Probe
from gemmbench.model.problem import Problem, Shape
from gemmbench.model.spec import Option

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

_OUTLIER_FACTORS = (100, 250, 500, 1000)


class Sums(NamedTuple):
    """One output in float64, with what a budget needs to know of the sums behind each element."""

    value: "Tensor"
    spread: "Tensor"  # √Σ products²: the size of the sum if its signs were random
    mass: Callable[[], "Tensor"]  # Σ |products|
    storage_error: "Tensor | float" = 0.0
    # The relative error that steps outside the sum may add, such as an unfused bias.
    unfused: float = 0.0
    # The size of a typical element, where `spread` is only an estimate. It bounds the mean error.
    typical: float | None = None


class Shown(NamedTuple):
    """Operands on which the output is an exact product, so that a probe can read it there."""

    operands: Operands
    value: "Tensor"
    mass: "Tensor"  # Σ |products|
    hidden: "Tensor | None" = None  # the elements that are something else, as past a ReLU
    unfused: float = 0.0  # as in Sums
    factor: float = 1.0  # by which `value` is the product's
    outputs: int = 1  # how many there are. `value` is the first


class Operation:
    """The keyword-only parameters of __init__ are its declarations."""

    name: ClassVar[str]  # what `op=` takes
    chosen_by: ClassVar[str] = ""  # in words, if not by `op=`
    # Whether its sums can be seen only through a user's reference.
    opaque = False
    # Whether its operands are the format's, so that the format's own probes apply.
    uses_format = True

    def __init__(self, format: Format, output: Number) -> None:
        self.format, self.output = format, output

    @property
    def declared(self) -> dict[str, Option]:
        """Its declarations, which a fingerprint hashes. Leave a new one out at its default."""
        return {}

    def flops(self, shape: Shape) -> int:
        """0 if it is not known."""
        return shape.flops

    def random(self, problem: Problem, device: str, seed: int) -> Operands:
        from gemmbench.formats.base.draws import Draws

        m, n, k = problem.shape
        draws = Draws(device, seed, problem)
        draw = draws.uniform if problem.distribution == "uniform" else draws.normal
        a, b = draw(m, k), draw(k, n)
        if problem.distribution == "outliers":
            channels = draws.integers(1, len(_OUTLIER_FACTORS), 0, k - 1).long()[0].tolist()
            for channel, factor in dict(zip(channels, _OUTLIER_FACTORS, strict=True)).items():
                a[:, channel] *= factor
        return self.format.quantised(a, b)

    def sums(self, operands: Operands, shape: Shape) -> list[Sums]:
        """For each output."""
        a, b = self.format.matrices(operands)
        spread = (a.square() @ b.square()).sqrt_()
        lost = self.format.storage_error(a, operands)
        return [Sums(self.format.product(a, b), spread, lambda: a.abs() @ b.abs(), lost)]

    def showing(self, stored: Operands, shape: Shape) -> Shown:
        """Around the format's operands of one exact product. Raises Unsupported if it cannot."""
        a, b = self.format.matrices(stored)
        return Shown(stored, a @ b, a.abs() @ b.abs())

    def neutral(self, operands: Operands, shape: Shape) -> Operands:
        """Values for the operands beside A and B, at which they leave the product as it is."""
        return {}

    def doubt(self, operands: Operands, shape: Shape) -> str:
        """Why the reference itself may be wrong on these operands, if it may."""
        return ""

    def probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        """Of what `showing` leaves neutral, with all of the operation's operands."""
        return iter(())
