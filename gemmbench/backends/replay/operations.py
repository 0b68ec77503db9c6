"""What a replay computes: its declared operation, with what no declaration can say."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from gemmbench.backends.replay.declarations import adds_in_place, extras_of
from gemmbench.backends.replay.specs import problem_of
from gemmbench.backends.replay.strides import repeated_as
from gemmbench.formats.base.draws import Draws
from gemmbench.formats.base.probes import Evidence, Operands, Probe
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Problem, Shape
from gemmbench.model.product import Product, even_groups
from gemmbench.ops.base.epilogue import Epilogue
from gemmbench.ops.base.operation import Operation, Shown, Size, Sums
from gemmbench.ops.batched import Batched
from gemmbench.ops.grouped import Grouped
from gemmbench.support.errors import Unsupported

_Multiply = Callable[[Tensor, Tensor], Tensor]
_COUNTS = (1, 2, 5, 8)
_GROUP_STEP = 8  # elements, which keep each of a probe's groups aligned to 16 bytes


def operation_of(product: Product, declared: Operation) -> Operation:
    extras = extras_of(product)
    if extras.groups_divide or extras.adds_batches:
        return (_AddedBatches if extras.adds_batches else _Divided)(product, declared)
    kinds: dict[str, type[_Recorded]] = {"batch": _Batched, "groups": _Grouped}
    return kinds.get(declared.leading_axis, _Recorded)(product, declared)


class _InPlace(Epilogue):
    """C comes as the operand `bias`, and not as the judge's `out`, so that it can be laid out."""

    @property
    def operands(self) -> tuple[str, ...]:
        return ("bias",)


class _Recorded(Operation):
    """alpha·(A @ B) + beta·C, where C is the operand `bias`, and any operand may be broadcast."""

    name = "replay"

    def __init__(self, product: Product, declared: Operation) -> None:
        super().__init__(declared.format, declared.output)
        self.epilogue, self.row_step = declared.epilogue, declared.row_step
        self._product, self._extras = product, extras_of(product)
        self._shape = problem_of(product).shape
        if adds_in_place(product):
            self.epilogue = _InPlace(self.output, self.epilogue.unit, accumulate=True, fused=False)
        elif product.bias:
            self.epilogue = replace(self.epilogue, bias=True, fused=False)

    def epilogue_sizes(self, shape: Shape) -> dict[str, Size]:
        out, spans = self.sizes(shape)[2], self._extras.addend
        if spans is None:
            return {"bias": out} if self.epilogue.accumulate else super().epilogue_sizes(shape)
        last = out[len(out) - len(spans) :]
        return {"bias": tuple(size if full else 1 for size, full in zip(last, spans, strict=True))}

    def addends(self, operands: Operands, shape: Shape) -> Operands:
        beta = 1 if self._extras.addend is None else self._extras.beta
        return {name: beta * values for name, values in super().addends(operands, shape).items()}

    def around(self, stored: Operands, shape: Shape) -> Operands:
        operands = super().around(stored, shape)
        if added := self._product.bias:  # which may have the operands' type, and not the output's
            held = operands["bias"].to(getattr(torch, added.dtype))
            operands["bias"] = held.to(self.output.dtype)
        return operands

    def random(self, problem: Problem, device: str, seed: int) -> Operands:
        operands, product = super().random(problem, device, seed), self._product
        for name, recorded in (("a", product.a), ("b", product.b), ("bias", product.bias)):
            if recorded and problem.shape == self._shape:
                operands[name] = repeated_as(operands[name], recorded)
        return operands

    def sums(self, operands: Operands, shape: Shape) -> list[Sums]:
        (sums,) = super().sums(self._times_alpha(operands), shape)
        exact = all(map(_is_exact, (self._extras.alpha, self._extras.beta)))
        return [sums if exact else sums._replace(unfused=self.output.unit)]

    def showing(self, stored: Operands, shape: Shape) -> Shown:
        operands, alpha = self.around(stored, shape), self._extras.alpha
        shown = super().showing(self._times_alpha(operands), shape)
        shown = shown._replace(operands=operands, factor=alpha)
        if _is_exact(alpha):
            return shown
        # Alpha may go onto an operand or each partial sum, and then the sums are exact no more.
        (sums,), carried = self.sums(operands, shape), shown.carried
        noise = self.format.accumulator.error(sums.value.abs(), sums.spread, sums.mass, shape.k)
        return shown._replace(unfused=sums.unfused, carried=lambda error: carried(error + noise))

    def explain(self, seen: Evidence, operands: Operands, shape: Shape) -> Fault | None:
        if self._extras.alpha != 1:  # each explanation assumes the plain product
            return None
        held = {"out": operands["bias"]} if self.epilogue.accumulate else {}
        return super().explain(seen, operands | held, shape)

    def probes(self, draws: Draws, shape: Shape) -> Iterator[Probe]:
        return super().probes(draws, shape) if self._adds_rows_exactly else iter(())

    def range_probes(self, draws: Draws, shape: Shape) -> Iterator[Probe]:
        return super().range_probes(draws, shape) if self._adds_rows_exactly else iter(())

    @property
    def _adds_rows_exactly(self) -> bool:
        """The epilogue's exact probes need that. Random inputs hold any other C to its budget."""
        alpha, beta, spans, *_ = self._extras
        return alpha == 1 and (spans is None or (beta == 1 and spans[-1:] == (True,)))

    def _times_alpha(self, operands: Operands) -> Operands:
        alpha = self._extras.alpha
        return operands if alpha == 1 else operands | {"a": operands["a"].double() * alpha}


class _Grouped(_Recorded, Grouped):
    pass


class _Batched(_Recorded, Batched):
    def varied(self, a: Tensor, b: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
        """A matrix that all batches share stays shared, so that the probes have its strides too."""
        pairs = zip(super().varied(a, b, shape), (self._product.a, self._product.b), strict=True)
        a, b = (x if recorded.strides[0] else x[:1].expand_as(x) for x, recorded in pairs)
        return a, b


class _AddedBatches(_Recorded, Batched):
    """addbmm, which adds each batch's product to the output in turn, and rounds each time."""

    def sizes(self, shape: Shape) -> tuple[Size, Size, Size]:
        a, b, out = super().sizes(shape)
        return a, b, out[1:]

    def flops(self, shape: Shape) -> int:
        return shape.count * shape.flops

    def multiply(
        self, a: Tensor, b: Tensor, shape: Shape, product: _Multiply | None = None
    ) -> Tensor:
        return super().multiply(a, b, shape, product).sum(0)

    def sums(self, operands: Operands, shape: Shape) -> list[Sums]:
        (sums,) = super().sums(operands, shape)
        return [sums._replace(unfused=sums.unfused + self.output.unit * shape.count / 2)]

    def varied(self, a: Tensor, b: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
        return a, b

    def arranged(self, stored: Operands, shape: Shape) -> Operands:
        """An exact probe's one product is the last batch, so that no rounding comes before it."""
        operands = super().arranged(stored, shape)
        if stored["b"].dim() == 2:
            operands["a"][:-1] = 0
        return operands


class _Divided(_Recorded):
    """Groups that divide K, with an output each, or that divide N, with an A each."""

    leading_axis, probed_count = "batch", 3

    def sizes(self, shape: Shape) -> tuple[Size, Size, Size]:
        a, b, out = super().sizes(shape)
        return (a, b, (shape.count, *out)) if self._along_k else ((shape.count, *a), b, out)

    def flops(self, shape: Shape) -> int:
        return shape.flops * sum(self._groups(shape)) // (shape.k if self._along_k else shape.n)

    def multiply(
        self, a: Tensor, b: Tensor, shape: Shape, product: _Multiply | None = None
    ) -> Tensor:
        ends = itertools.accumulate(self._groups(shape), initial=0)
        parts = list(itertools.starmap(slice, itertools.pairwise(ends)))
        if self._along_k:
            return torch.stack([a[:, part] @ b[part] for part in parts])
        return torch.cat([own @ b[:, part] for own, part in zip(a, parts, strict=True)], dim=1)

    def arranged(self, stored: Operands, shape: Shape) -> Operands:
        a, ends = stored["a"], list(itertools.accumulate(self._groups(shape)))
        offsets = torch.tensor(ends, dtype=torch.int32, device=a.device)
        return stored | {"a": a.expand(self.sizes(shape)[0]).contiguous(), "offsets": offsets}

    def arrangements(self, shape: Shape) -> Iterator[Shape]:
        return (shape.resized(count=count) for count in _COUNTS)

    def showing(self, stored: Operands, shape: Shape) -> Shown:
        """A matrix that only selects gives each element to one group, and nothing to the rest."""
        shown = super().showing(stored, shape)
        return shown._replace(hidden=shown.mass == 0)

    @property
    def _along_k(self) -> bool:
        return self._extras.groups_divide == "k"

    def _groups(self, shape: Shape) -> tuple[int, ...]:
        size = shape.k if self._along_k else shape.n
        if (size, shape.count) == (self._product.divided_size, self._shape.count):
            return self._product.group_sizes
        if size < shape.count * _GROUP_STEP:
            raise Unsupported("its groups would be empty")
        return tuple(steps * _GROUP_STEP for steps in even_groups(size // _GROUP_STEP, shape.count))


def _is_exact(factor: float) -> bool:
    return abs(math.frexp(factor)[0]) in (0, 0.5)
