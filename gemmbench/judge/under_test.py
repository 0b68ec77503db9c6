"""The kernel under test: making trials for it, and calling it under watch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

from gemmbench.formats.draws import Draws
from gemmbench.formats.operands import Operands, exact_operands, random_operands, torch_dtype
from gemmbench.judge import budget, phases
from gemmbench.judge.budget import Expected
from gemmbench.judge.staging import NAN_BYTE, Placed, allocate, declared_layouts, place, tensors_of
from gemmbench.kernels.kernel import Kernel
from gemmbench.model.problem import Problem, Shape
from gemmbench.support.errors import Unsupported

_T = TypeVar("_T")
# About this many products of ±1 keep every partial sum under 256, which bfloat16 holds exactly.
_SPARSE_TERMS = 900


class Fault(Exception):
    """The kernel is wrong. The message says how, where, and what to try."""

    def __init__(self, kind: str, sentence: str) -> None:
        super().__init__(sentence)
        self.kind = kind


@dataclass(frozen=True)
class Trial:
    shape: Shape
    operands: Operands
    expected: Expected
    about: str = ""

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


@dataclass
class KernelUnderTest:
    kernel: Kernel
    device: str
    seed: int = 0
    shared: Shared = field(default_factory=Shared)
    layouts: tuple[str, str] | None = None  # in place of the declared ones
    # The last trial found wrong. A list, so that copies made for other layouts share it.
    blamed: list[tuple[Trial, tuple[str, str] | None]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.spec = self.kernel.spec
        self.output_size = torch_dtype(self.spec.out_dtype).itemsize

    def draws(self, *purpose: object) -> Draws:
        return Draws(self.device, self.seed, *purpose)

    def fit(self, m: int, n: int, k: int) -> Shape:
        """The nearest shape, upwards, that the kernel says it supports."""
        return Shape(m, n, k).rounded_up(self.spec.align)

    def reuse(self, shape: Shape, key: object, make: Callable[[], _T]) -> _T:
        return self.shared.get((shape, self.seed, self.spec.operand_format), key, make)

    def random_trial(self, problem: Problem, variant: int = 0) -> Trial:
        spec, shape = self.spec, problem.shape
        operands = self.reuse(shape, (problem, variant), lambda: self._inputs(problem, variant))

        def expected() -> Expected:
            if self.kernel.reference:
                return budget.within_own_budget(spec, operands, self.kernel.reference, shape.k)
            return budget.within_budget(spec, operands)

        claim = (problem, variant, spec.precision, spec.out_dtype, spec.fast_accumulation)
        return Trial(shape, operands, self.reuse(shape, claim, expected))

    def exact_trial(self, a: Tensor, b: Tensor, about: str = "") -> Trial:
        shape = Shape(len(a), b.shape[1], len(b))
        operands = exact_operands(self.spec, a, b)
        return Trial(shape, operands, budget.exactly(self.spec, a, b), about=about)

    def small_integers(self, shape: Shape, variant: int = 0) -> tuple[Tensor, Tensor]:
        """-1, 0 and 1, so few that no format rounds their sums: only indexing can go wrong."""
        draws = self.draws("small integers", shape, variant)
        a = draws.signs(shape.m, shape.k)
        if shape.k > _SPARSE_TERMS:
            # Never the last, which a loop that stops short would lose.
            a[:, :-1] *= draws.uniform(shape.m, shape.k - 1) < _SPARSE_TERMS / shape.k
        return a, draws.signs(shape.k, shape.n)

    def plain_trial(self, shape: Shape, variant: int = 0) -> Trial:
        """The trial that tests indexing and nothing else, as far as the kernel's form allows."""
        if self.spec.own_reference:
            return self.random_trial(Problem(shape), variant)
        return self.exact_trial(*self.small_integers(shape, variant))

    def stage(self, trial: Trial, guard: int | None = NAN_BYTE) -> list[Placed | Any]:
        if reason := self.spec.why_not(trial.shape, self.device):
            raise Unsupported(reason)
        return place(self.spec, trial.operands, self.layouts or declared_layouts(self.spec), guard)

    def output(self, trial: Trial, fill: int | None) -> Placed:
        dtype = torch_dtype(self.spec.out_dtype)
        return allocate(trial.expected.value.shape, dtype, self.device, "row", fill)

    def run(
        self, trial: Trial, placed: list[Placed | Any] | None = None, poison: int = NAN_BYTE
    ) -> Tensor:
        """One call. Raises Fault if the kernel breaks the rules of calling, whatever its values."""
        placed = self.stage(trial) if placed is None else placed
        watched = {i: item.memory for i, item in enumerate(placed) if isinstance(item, Placed)}
        before = {index: memory.clone() for index, memory in watched.items()}
        out = self.output(trial, poison) if self.kernel.takes_out else None
        self.synchronise()
        with phases.calling(trial.note):
            result = self.kernel.run(self.kernel.prepared(tensors_of(placed)), out and out.tensor)
            self.synchronise()
        for index, memory in watched.items():
            if not torch.equal(memory, before[index]):
                self.blame(trial)
                name = "AB"[index] if index < 2 else f"number {index + 1}"
                raise Fault(
                    "overwrite",
                    f"It overwrote its input {name}, or memory beside it, {trial.note}. "
                    "Look for an in-place operation, or a store through the wrong pointer.",
                )
        if out is not None and (side := _spoilt_guard(out, poison)):
            self.blame(trial)
            raise Fault(
                "out-of-bounds",
                f"It writes outside its output, {side} it, {trial.note}. "
                "Mask the stores of partial tiles.",
            )
        self._check_form(result, trial)
        copy: Tensor = result.detach().clone(memory_format=torch.contiguous_format)
        return copy

    def blame(self, trial: Trial) -> None:
        self.blamed[:] = [(trial, self.layouts)]

    def synchronise(self) -> None:
        if self.device == "cuda":
            torch.cuda.synchronize()

    def _inputs(self, problem: Problem, variant: int) -> Operands:
        seed = self.seed + (variant << 32)
        if self.kernel.inputs is None:
            return random_operands(self.spec, problem, self.device, seed)
        with torch.random.fork_rng([torch.cuda.current_device()] if self.device == "cuda" else []):
            torch.manual_seed((self.seed + variant * 7919) % 2**63)
            with phases.calling(f"making its inputs at {problem.shape}"):
                operands = self.kernel.inputs(*problem.shape, self.device)
        if not isinstance(operands, tuple | list):
            raise TypeError("inputs must return the kernel's arguments as a tuple")
        return tuple(item.detach() if isinstance(item, Tensor) else item for item in operands)

    def _check_form(self, result: object, trial: Trial) -> None:
        shape, dtype = tuple(trial.expected.value.shape), self.spec.out_dtype
        if not isinstance(result, Tensor):
            flaw = f"{type(result).__name__}, not a tensor. Return the product, or take `out`"
        elif tuple(result.shape) != shape:
            flaw = f"shape {tuple(result.shape)} {trial.note}, where {shape} is due"
        elif result.dtype != torch_dtype(dtype):
            seen = str(result.dtype).removeprefix("torch.")
            flaw = f'dtype {seen}, where {dtype} is due. Convert it, or declare out_dtype="{seen}"'
        elif result.device.type != self.device:
            flaw = (
                f"a tensor on the device {result.device.type}, but its inputs are on {self.device}"
            )
        else:
            return
        raise Fault("output-form", f"It returned {flaw}.")


def _spoilt_guard(out: Placed, poison: int) -> str | None:
    start = int(out.tensor.storage_offset())
    guards = {
        "before": out.memory[:start],
        "after": out.memory[start + math.prod(out.tensor.shape) :],
    }
    for side, guard in guards.items():
        if not bool((guard.view(torch.uint8) == poison).all()):
            return side
    return None
