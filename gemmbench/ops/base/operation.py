"""What the judge asks of an operation. The defaults are those of one product and its epilogue."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from gemmbench.formats.base.format import Decoded, Format
from gemmbench.formats.base.numbers import FLOAT32, Integer, Number
from gemmbench.formats.base.probes import Evidence, Operands, Probe
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Problem, Shape
from gemmbench.model.spec import Option
from gemmbench.ops.base.epilogue import Epilogue

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws

Size = tuple[int, ...]
_OUTLIER_FACTORS = (100, 250, 500, 1000)
_ADDEND_SIZE = 0.25  # of a typical product, so that neither hides the other


def _unchanged(error: "Tensor") -> "Tensor":
    return error


class Sums(NamedTuple):
    """One output in float64, with what a budget needs to know of the sums behind each element."""

    value: "Tensor"
    spread: "Tensor"  # √Σ products²: the size of the sum if its signs were random
    mass: Callable[[], "Tensor"]  # Σ |products|
    storage_error: "Tensor | float" = 0.0
    # The relative error that steps outside the sum may add, where they are not known.
    unfused: float = 0.0
    # The size of a typical element, where `spread` is only an estimate. It bounds the mean error.
    typical: float | None = None
    size: "Tensor | None" = None  # that the sum reaches, where an epilogue makes `value` another
    carried: Callable[["Tensor"], "Tensor"] = _unchanged  # from the sum's error to the result's


class Shown(NamedTuple):
    """Operands on which the output is an exact product, so that a probe can read it there."""

    operands: Operands
    value: "Tensor"
    mass: "Tensor"  # Σ |products|
    hidden: "Tensor | None" = None  # the elements of which nothing can be said
    unfused: float = 0.0  # as in Sums
    factor: float = 1.0  # by which `value` is the product's
    outputs: int = 1  # how many there are. `value` is the first
    bent: "Tensor | None" = None  # the elements that an activation changes
    carried: Callable[["Tensor"], "Tensor"] = _unchanged  # as in Sums


class Operation:
    """The keyword-only parameters of __init__ are its declarations."""

    name: ClassVar[str]  # what `op=` takes
    chosen_by: ClassVar[str] = ""  # in words, if not by `op=`
    leading_axis: ClassVar[str] = ""  # as in Spec
    probed_count: ClassVar[int] = 0  # of batches or groups, in probes that are about other things
    # Whether its sums can be seen only through a user's reference.
    opaque = False
    # Whether its operands are the format's, so that the format's own probes apply.
    uses_format = True
    row_step = 1  # the kernel's `align` for M

    def __init__(
        self,
        format: Format,
        output: Number,
        *,
        bias: bool = False,
        activation: str = "",
        accumulate: bool = False,
        fused: bool = True,
    ) -> None:
        self.format, self.output = format, output
        # An integer sum reaches a floating-point output by way of float32.
        unit = format.accumulator.unit or (0.0 if isinstance(output, Integer) else FLOAT32.unit)
        self.epilogue = Epilogue(
            output, unit, bool(bias), activation or "", bool(accumulate), bool(fused)
        )

    @property
    def declared(self) -> dict[str, Option]:
        """Its declarations, which a fingerprint hashes. Leave a new one out at its default."""
        return self.epilogue.declared

    # What an operation with other axes overrides.

    def sizes(self, shape: Shape) -> tuple[Size, Size, Size]:
        """Of A, B and the output."""
        m, n, k = shape
        return (m, k), (k, n), (m, n)

    def epilogue_sizes(self, shape: Shape) -> dict[str, Size]:
        sizes = {"bias": (shape.n,), "out": self.sizes(shape)[2]}
        return {name: sizes[name] for name in self.epilogue.operands}

    def flops(self, shape: Shape) -> int:
        """0 if it is not known."""
        return 2 * math.prod(self.sizes(shape)[2]) * shape.k

    def bytes_read(self, arguments: Sequence["Tensor"], shape: Shape) -> int:
        return sum(tensor.numel() * tensor.element_size() for tensor in arguments)

    def multiply(
        self,
        a: "Tensor",
        b: "Tensor",
        shape: Shape,
        product: Callable[["Tensor", "Tensor"], "Tensor"] | None = None,
    ) -> "Tensor":
        return product(a, b) if product else a @ b

    def addends(self, operands: Operands, shape: Shape) -> Operands:
        """The epilogue's operands in float64, so that they broadcast over the output."""
        return {name: operands[name].double() for name in self.epilogue.operands}

    def varied(self, a: "Tensor", b: "Tensor", shape: Shape) -> tuple["Tensor", "Tensor"]:
        """From one product's matrices, those of all: each different, with sums as large."""
        return a, b

    def around(self, stored: Operands, shape: Shape) -> Operands:
        """All of the kernel's operands, from the format's. Those not in `stored` are neutral."""
        own = self.neutral(stored, shape)
        rest = {name: item for name, item in stored.items() if name not in own}
        return self.arranged(rest, shape) | {n: stored.get(n, item) for n, item in own.items()}

    def arranged(self, stored: Operands, shape: Shape) -> Operands:
        """The format's operands with their leading axes, and then any that say how they pair."""
        return stored

    def spelt_out(self, shape: Shape) -> Shape:
        """So that a diagnosis, or a crash, shows how it was arranged."""
        return shape

    def arrangements(self, shape: Shape) -> Iterator[Shape]:
        """Other counts and groups at which to probe, with this N and K."""
        return iter(())

    def regrouped(self, shape: Shape) -> Shape | None:
        """Another arrangement, for which every tensor has the same size."""
        return None

    def plainest(self, shape: Shape) -> Shape:
        """The arrangement that asks least of a kernel, with rows in whole tiles."""
        return shape

    def when_wrong(self, shape: Shape, works: Callable[[Shape], bool]) -> str:
        """If only some arrangements go wrong: which, in words that finish "it is wrong when"."""
        return ""

    # What follows from those.

    def random(self, problem: Problem, device: str, seed: int) -> Operands:
        from gemmbench.formats.base.draws import Draws

        shape = problem.shape
        draws = Draws(device, seed, Problem(shape, problem.distribution))
        draw = draws.uniform if problem.distribution == "uniform" else draws.normal
        a, b = (draws.of_size(draw, size) for size in self.sizes(shape)[:2])
        if problem.distribution == "outliers":
            channels = draws.integers(1, len(_OUTLIER_FACTORS), 0, shape.k - 1).long()[0].tolist()
            for channel, factor in dict(zip(channels, _OUTLIER_FACTORS, strict=True)).items():
                a[..., channel] *= factor
        stored = self.format.quantised(a, b)
        for name, size in self.epilogue_sizes(shape).items():
            values = draws.of_size(draws.normal, size) * (_ADDEND_SIZE * math.sqrt(shape.k))
            stored[name] = self.output.cast(values)
        return self.around(stored, shape)

    def sums(self, operands: Operands, shape: Shape) -> list[Sums]:
        """For each output."""

        def multiply(a: "Tensor", b: "Tensor") -> "Tensor":
            return self.multiply(a, b, shape)

        a, b = self.format.matrices(operands)
        product = self.multiply(a, b, shape, self.format.product)
        spread = multiply(a.square(), b.square()).sqrt_()
        lost = self.format.storage_error(operands, Decoded(a, b, product, spread, multiply))
        addends = self.addends(operands, shape)
        value, carried, *_ = self.epilogue.finished(product, addends)
        # The sum may start from what is added to it.
        size = sum((addend.abs() for addend in addends.values()), product.abs())
        sums = Sums(value, spread, lambda: multiply(a.abs(), b.abs()), lost)
        return [sums._replace(size=size, carried=carried)]

    def showing(self, stored: Operands, shape: Shape) -> Shown:
        """Around the format's operands of one exact product. Raises Unsupported if it cannot."""
        operands = self.around(stored, shape)
        a, b = self.format.matrices(operands)
        product, mass = self.multiply(a, b, shape), self.multiply(a.abs(), b.abs(), shape)
        value, carried, bent, hidden = self.epilogue.finished(
            product, self.addends(operands, shape)
        )
        return Shown(operands, value, mass, hidden, bent=bent, carried=carried)

    def neutral(self, operands: Operands, shape: Shape) -> Operands:
        """Values for the operands beside the format's, at which they leave the product as it is."""
        like: Any = operands["a"]
        sizes = self.epilogue_sizes(shape)
        return {name: like.new_zeros(size, dtype=self.output.dtype) for name, size in sizes.items()}

    def doubt(self, operands: Operands, shape: Shape) -> str:
        """Why the reference itself may be wrong on these operands, if it may."""
        return ""

    def explain(self, seen: Evidence, operands: Operands, shape: Shape) -> Fault | None:
        """Of any wrong output, whatever the probe: the fault, if it lies in its own parts."""
        from gemmbench.ops.base import epilogue_faults

        if not self.epilogue.declared:
            return None
        return epilogue_faults.explain(self, seen, operands, shape)

    def probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        """Of what `showing` leaves neutral."""
        from gemmbench.ops.base import epilogue_probes

        return epilogue_probes.probes(self, draws, shape)

    def range_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        """Those that run at one shape only."""
        from gemmbench.ops.base import epilogue_probes

        return epilogue_probes.range_probes(self, draws, shape)
