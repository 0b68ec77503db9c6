"""What the judge asks of a format. The defaults are those of two plain matrices."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from gemmbench.formats.base.accumulators import Accumulator
from gemmbench.formats.base.numbers import Number, Precision
from gemmbench.formats.base.probes import Operands, Probe
from gemmbench.model.problem import Shape
from gemmbench.model.spec import Option

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.formats.base.draws import Draws


class Control(NamedTuple):
    """A product by cuBLAS, against which a format's kernels are timed."""

    name: str  # stored with each measurement
    dtype: str
    tf32: bool = False
    kernel: str = ""  # the built-in kernel of torch's that runs it, if torch.mm cannot


class Decoded(NamedTuple):
    """What operands stand for, and their product, in float64."""

    a: "Tensor"
    b: "Tensor"
    value: "Tensor"
    spread: "Tensor"  # √Σ products²
    multiply: Callable[["Tensor", "Tensor"], "Tensor"]  # by batch or group, as A by B


def belongs_to_a(operand: str) -> bool:
    return operand == "a" or operand.endswith("_a")


class Format:
    """How A and B are stored. The keyword-only parameters of __init__ are its declarations.

    A, B or both may have a leading axis of batches or groups, which their scales then have too.
    """

    # It is chosen by `keyword=name`. One that `weights=` chooses is given the activations' format.
    keyword: ClassVar[str] = "dtype"
    name: ClassVar[str]

    a: Number
    accumulator = Accumulator()
    # The operands that can hold any value of their type. Another holds only codes.
    free_operands: tuple[str, ...] = ("a", "b")
    strided_operands: tuple[str, ...] = ("a", "b")  # those that are probed in every layout
    align = (1, 1, 1)  # M, N and K must be multiples of these
    can_be_output = True
    fixes_its_scales = False  # so that a declaration of their size or type is refused
    # The tensor core's mode, which sets the peak rate: a key of timing/peaks.py.
    math: str
    controls: tuple[Control, ...]  # on a GPU. The first that can run the shape is used

    @property
    def b(self) -> Number:
        return self.a

    @property
    def output(self) -> Number:
        """Unless the kernel declares another."""
        return self.a

    @property
    def precision(self) -> Precision:
        return Precision(self.a.name, max(self.a.fraction_bits, self.b.fraction_bits))

    @property
    def claim(self) -> str:
        return self.precision.name

    @property
    def declared(self) -> dict[str, Option]:
        """Its declarations, which a fingerprint hashes. Leave a new one out at its default."""
        return {}

    @property
    def rounded_to(self) -> Number | None:
        """The type to which a kernel may round B's values before it multiplies."""
        return None

    def quantised(self, a: "Tensor", b: "Tensor") -> Operands:
        """The operands nearest to two float64 matrices."""
        return self.exact(a, b)

    def exact(self, a: "Tensor", b: "Tensor") -> Operands:
        """Operands that hold `a` and `b` as they are, with scales of 1."""
        return {"a": self.a.cast(a), "b": self.b.cast(b)}

    def matrices(self, operands: Operands) -> tuple["Tensor", "Tensor"]:
        """The A and B that operands stand for, in float64."""
        return self.a.read(operands["a"]), self.b.read(operands["b"])

    def product(self, a: "Tensor", b: "Tensor") -> "Tensor":
        """The reference, which must be far more accurate than a right kernel."""
        return a @ b

    def storage_error(self, operands: Operands, decoded: Decoded) -> "Tensor | float":
        """What a right kernel may lose in each element by decoding the operands."""
        return 0.0

    def rescaled(self, operands: Operands) -> Operands | None:
        """Exact operands with nothing new but their scales, if they have any."""
        return None

    def code_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        """Of how values are decoded. They come first, since every other probe relies on that."""
        return iter(())

    def scale_probes(self, draws: "Draws", shape: Shape) -> Iterator[Probe]:
        """Of what `exact` leaves neutral. They run once sums and output are known to be right."""
        return iter(())

    def range_probes(self, draws: "Draws", shape: Shape, output: Number) -> Iterator[Probe]:
        """Of rare codes, and of scales at the ends of their range. They run at one shape only."""
        return iter(())
