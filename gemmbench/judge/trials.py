"""Making trials: operands for one call, with what the call must give."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from torch import Tensor

from gemmbench.formats.base.draws import Draws
from gemmbench.formats.base.probes import Operands, small_integers
from gemmbench.judge import budget
from gemmbench.judge.budget import Expected
from gemmbench.kernels.kernel import Kernel
from gemmbench.model.problem import Problem, Shape

_T = TypeVar("_T")


@dataclass(frozen=True)
class Trial:
    shape: Shape
    operands: Operands
    expected: Expected
    about: str = ""
    further: Sequence[Expected] = ()  # of the outputs after the first
    outputs: int = 1  # how many the kernel returns. An exact trial judges only the first
    rounding_factor: float | None = None  # by which it is an exact product, if no power of two
    tiled: bool = False  # it repeats a smaller trial, since a whole reference would not fit
    exact: bool = False  # only the output's rounding is allowed

    @property
    def note(self) -> str:
        return f"at {self.shape}{self.about and ' with '}{self.about}"


class Shared:
    """Keeps one problem's inputs and references for the next kernel, and never more than one's."""

    def __init__(self) -> None:
        self._owner: object = None
        self._values: dict[object, Any] = {}

    def get(self, owner: object, key: object, make: Callable[[], _T]) -> _T:
        if owner != self._owner:
            self._owner, self._values = owner, {}
        if key not in self._values:
            self._values[key] = make()
        value: _T = self._values[key]
        return value

    def clear(self) -> None:
        self._owner, self._values = None, {}


class Trials:
    """Of one kernel, on one device."""

    def __init__(
        self, kernel: Kernel, device: str, seed: int = 0, shared: Shared | None = None
    ) -> None:
        self.kernel, self.device, self.seed = kernel, device, seed
        self.spec, self.operation = kernel.spec, kernel.operation
        self.format, self.shared = self.operation.format, shared or Shared()

    def draws(self, *purpose: object) -> Draws:
        return Draws(self.device, self.seed, *purpose)

    def fit(self, m: int, n: int, k: int) -> Shape:
        """The nearest shape, upwards, that the kernel says it supports."""
        shape = Shape(m, n, k, self.operation.probed_count).rounded_up(self.spec.align)
        return self.operation.spelt_out(shape)

    def fitted(self, shape: Shape | tuple[int, int, int]) -> Shape:
        """As `fit`, but it keeps a count of batches or groups."""
        if isinstance(shape, Shape) and shape.count:
            return shape.rounded_up(self.spec.align)
        return self.fit(*shape)

    def reuse(self, shape: Shape, key: object, make: Callable[[], _T]) -> _T:
        """What `make` gave for the last kernel of the same format and claims, if there was one."""
        claims = (self.spec.precision, self.spec.out_dtype)
        return self._stored(shape, (key, claims), make)

    def random_trial(self, problem: Problem, variant: int = 0) -> Trial:
        shape, seed = problem.shape, self.seed + (variant << 32)
        key = problem, variant
        operands = self._stored(
            shape, key, lambda: self.operation.random(problem, self.device, seed)
        )
        return self.reuse(shape, key, lambda: self.budget_trial(shape, operands))

    def budget_trial(self, shape: Shape, operands: Operands) -> Trial:
        outputs = self.operation.sums(operands, shape)
        first, *further = (budget.within_budget(self.operation, s, shape.k) for s in outputs)
        return Trial(shape, operands, first, further=further, outputs=len(outputs))

    def exact_trial(self, shape: Shape, stored: Operands, about: str = "") -> Trial:
        """For the format's operands of a product whose every partial sum is exact."""
        shown = self.operation.showing(stored, shape)
        expected = budget.exactly(self.operation, shown, shape.k)
        return Trial(shape, shown.operands, expected, about, outputs=shown.outputs, exact=True)

    def product_trial(self, shape: Shape, a: Tensor, b: Tensor, about: str = "") -> Trial:
        return self.exact_trial(shape, self.stored(shape, a, b), about)

    def stored(self, shape: Shape, a: Tensor, b: Tensor) -> Operands:
        """The format's operands, from the exact matrices of one product."""
        return self.format.exact(*self.operation.varied(a, b, shape))

    def remade(self, trial: Trial, operands: Operands) -> Trial:
        """As strict as `trial`, on the format's operands and any of the operation's."""
        if self.operation.opaque:
            return self.budget_trial(trial.shape, operands)
        if trial.exact:
            return self.exact_trial(trial.shape, operands)
        return self.budget_trial(trial.shape, self.operation.around(operands, trial.shape))

    def small_integers(self, shape: Shape, variant: int = 0) -> tuple[Tensor, Tensor]:
        return small_integers(self.draws("small integers", shape, variant), *shape)

    def plain_trial(self, shape: Shape, variant: int = 0) -> Trial:
        """The trial that tests indexing and nothing else, as far as the operation allows."""
        if self.operation.opaque:
            return self.random_trial(Problem(shape), variant)
        return self.product_trial(shape, *self.small_integers(shape, variant))

    def _stored(self, shape: Shape, key: object, make: Callable[[], _T]) -> _T:
        own = self.spec.name if self.operation.opaque else ""
        return self.shared.get((shape, self.seed, self.spec.operand_format, own), key, make)
