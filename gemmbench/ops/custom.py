"""Whatever a user's own reference computes, from the format's operands or from the user's own."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gemmbench.formats.base.format import Format
from gemmbench.formats.base.numbers import Number
from gemmbench.formats.base.probes import Operands
from gemmbench.model.faults import Undecided
from gemmbench.model.problem import Problem, Shape
from gemmbench.model.spec import Option
from gemmbench.ops.base.operation import Operation, Shown, Sums
from gemmbench.support import phases
from gemmbench.support.errors import Unsupported, UsageError

if TYPE_CHECKING:
    from torch import Tensor

    from gemmbench.ops.base.reduction import Reduction

_SHAKES, _SHAKE_SIZE = 4, 2.0**-16
_INTEGERS_ADVICE = (
    "Integer inputs reach a reference as they are, so convert them there with .double()."
)


class Custom(Operation):
    name = "custom"
    chosen_by = "a kernel with its own reference"
    opaque = True

    def __init__(
        self,
        format: Format,
        output: Number,
        *,
        reference: Callable[..., Any] | None = None,
        inputs: Callable[..., Any] | None = None,
        flops: Callable[[int, int, int], float] | None = None,
    ) -> None:
        if reference is None:
            raise UsageError("A kernel with its own inputs needs its own reference too.")
        super().__init__(format, output)
        self._reference, self._inputs, self._flops = reference, inputs, flops
        self.uses_format = inputs is None
        self._reductions: dict[Shape, Reduction | None] = {}

    @property
    def declared(self) -> dict[str, Option]:
        return {"own_reference": True}

    def flops(self, shape: Shape) -> int:
        count = self._flops
        return int(self._users("flops", lambda: int(count(*shape)), shape)) if count else 0

    def random(self, problem: Problem, device: str, seed: int) -> Operands:
        import torch

        if (inputs := self._inputs) is None:
            return super().random(problem, device, seed)
        with torch.random.fork_rng([torch.cuda.current_device()] if device == "cuda" else []):
            # A variant is in the seed's upper half, which the CPU's generator would ignore.
            torch.manual_seed((seed % 2**32 + (seed >> 32) * 7919) % 2**63)
            with phases.calling(f"making its inputs at {problem.shape}"):
                made = self._users("inputs", lambda: inputs(*problem.shape, device), problem.shape)
        if not isinstance(made, tuple | list):
            raise Undecided(
                "reference", "Its inputs must return the kernel's arguments as a tuple."
            )
        names = ["a", "b", *(f"number {place}" for place in range(3, len(made) + 1))]
        return {
            name: item.detach() if isinstance(item, torch.Tensor) else item
            for name, item in zip(names, made, strict=False)
        }

    def sums(self, operands: Operands, shape: Shape) -> list[Sums]:
        """Each element's spread is found by shaking the inputs, and watching the result move."""
        from gemmbench.formats.base.draws import Draws

        values = self._evaluate(operands, shape)
        draws = Draws(str(values[0].device), "perturbation")

        def shaken(operand: "Tensor") -> "Tensor":
            signs = draws.signs(1, operand.numel()).view(operand.shape).to(operand.device)
            return operand * (1 + _SHAKE_SIZE * signs)

        variances = [value.new_zeros(value.shape) for value in values]
        for _ in range(_SHAKES):
            moved = self._evaluate(operands, shape, shaken)
            for variance, value, other in zip(variances, values, moved, strict=True):
                variance += ((other - value) / _SHAKE_SIZE).square() / _SHAKES
        return [self._sums(*pair, shape.k) for pair in zip(values, variances, strict=True)]

    def showing(self, stored: Operands, shape: Shape) -> Shown:
        a, b = self.format.matrices(stored)
        own = stored if self.uses_format else self.random(Problem(shape), a.device.type, 0)
        reduction = self._reduction(own, shape)
        if reduction is None:
            raise Unsupported("its reference never gives the plain product")
        operands = stored if self.uses_format else reduction.operands(own, a, b)
        values = self._evaluate(operands, shape)
        shown = reduction.shown(operands, values[0], a, b, self.output.unit)
        return shown._replace(outputs=len(values))

    def neutral(self, operands: Operands, shape: Shape) -> Operands:
        reduction = None if self.uses_format else self._reduction(operands, shape)
        return reduction.neutral(operands) if reduction else {}

    def doubt(self, operands: Operands, shape: Shape) -> str:
        """A product of int8 tensors is an int8 tensor, and so wraps."""
        if not (integers := _integers(operands)):
            return ""
        as_given = self._evaluate(operands, shape)[0]
        try:
            widened = operands | {name: operands[name].double() for name in integers}
            in_floats = self._evaluate(widened, shape)[0]
        except Undecided:  # it indexes with them, or shifts them
            return ""
        if (as_given - in_floats).norm() <= 0.5 * in_floats.norm():
            return ""
        return (
            f"Its reference seems to wrap at {shape}: it gives {float(as_given.abs().max()):.3g} "
            f"at most, and {float(in_floats.abs().max()):.3g} on the same integers as floats. "
            f"{_INTEGERS_ADVICE}"
        )

    def _sums(self, value: "Tensor", variance: "Tensor", k: int) -> Sums:
        variance = variance.nan_to_num_(0, 0, 0)
        # So few shakes can miss, and an activation can hide one, so neighbours set a floor.
        floors = (variance.mean(axis, keepdim=True) for axis in range(variance.dim())[-2:])
        spread = sum(floors, variance).sqrt()
        # An unfused bias or activation rounds the product once more, as decoding does the weights.
        unfused = sum(number.unit for number in (self.output, self.format.rounded_to) if number)
        typical = float((value.square() + variance).mean().sqrt())
        return Sums(value, spread, lambda: spread * math.sqrt(k) / 2, 0.0, unfused, typical)

    def _reduction(self, own: Operands, shape: Shape) -> "Reduction | None":
        from gemmbench.ops.base.reduction import find_reduction

        def result(operands: Operands) -> "Tensor | None":
            try:
                return self._evaluate(operands, shape)[0]
            except Undecided:
                return None

        if shape not in self._reductions:
            exact = self.format.exact if self.uses_format else None
            self._reductions[shape] = find_reduction(own, shape, result, exact)
        return self._reductions[shape]

    def _evaluate(
        self, operands: Operands, shape: Shape, change: Callable[["Tensor"], "Tensor"] | None = None
    ) -> list["Tensor"]:
        """On copies, since a reference may work in place. Floats are widened, and integers not."""
        import torch

        def copy(item: object) -> object:
            if not isinstance(item, torch.Tensor):
                return item
            if not item.is_floating_point():
                return item.clone()
            return change(item.double()) if change else item.to(torch.float64, copy=True)

        arguments = list(map(copy, operands.values()))
        advice = f" {_INTEGERS_ADVICE}" if _integers(operands) else ""
        result = self._users("reference", lambda: self._reference(*arguments), shape, advice)
        values = list(result) if isinstance(result, tuple | list) else [result]
        if not (
            values
            and all(isinstance(value, torch.Tensor) for value in values)
            and values[0].is_floating_point()
        ):
            raise Undecided(
                "reference",
                f"Its reference must return a floating-point tensor, or a tuple of them.{advice}",
            )
        return [value.double().contiguous() for value in values]

    def _users(self, what: str, call: Callable[[], Any], shape: Shape, advice: str = "") -> Any:
        try:
            return call()
        except Unsupported:
            raise
        except Exception as error:
            message = (str(error).strip().splitlines() or ["no message"])[0][:300]
            said = f"Its {what} raised {type(error).__name__} at {shape}: {message}{advice}"
            raise Undecided("reference", said) from error


def _integers(operands: Operands) -> list[str]:
    import torch

    return [
        name
        for name, item in operands.items()
        if isinstance(item, torch.Tensor) and not item.is_floating_point()
    ]


OPERATION = Custom
