"""Judging a shape whose reference would not fit: a small trial, repeated along M and N.

Every element of the output is still judged, piece by piece. The period is no power of two, so an
index that wraps lands on a different row or column.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gemmbench.formats.base.probes import Operands
from gemmbench.judge import memory
from gemmbench.judge.budget import Expected
from gemmbench.judge.diagnosis import verify
from gemmbench.judge.probes.accumulation import sums_trial
from gemmbench.judge.probes.input_bits import selection_trials
from gemmbench.judge.probes.products import probe_precision
from gemmbench.judge.staging import Placed, allocate, raw
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault, Undecided
from gemmbench.model.layout import Layout, declared_layouts
from gemmbench.model.problem import INDEX_LIMIT, Problem, Shape
from gemmbench.support.errors import Unsupported

# Primes, then sizes that hold whole blocks of scales, then what a very long K leaves room for.
_PERIODS = ((257, 263), (384, 640), (31, 37), (3, 5), (1, 1))
_PIECE = 2**24  # elements that are compared at a time
_SHORT_K = 256
_LOST_BITS = 0.01  # of a typical element. An index that wraps gives a larger error


@dataclass(frozen=True)
class TiledExpected(Expected):
    """`value` and `budget` are one period's."""

    whole: tuple[int, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return self.whole

    def holds(self, out: Tensor) -> bool:
        return self.first_wrong(out) is None

    def first_wrong(self, out: Tensor) -> tuple[int, ...] | None:
        sizes, room = list[int](), _PIECE // self.value.numel()
        for period, size in zip(self.value.shape[::-1], self.whole[::-1], strict=True):
            copies = max(1, min(room, math.ceil(size / period)))
            sizes.insert(0, min(period * copies, size))
            room //= copies
        value, budget = (_repeated(part, sizes).tensor for part in (self.value, self.budget))
        starts = (range(0, whole, size) for whole, size in zip(self.whole, sizes, strict=True))
        for corner in itertools.product(*starts):
            piece = out[tuple(slice(at, at + size) for at, size in zip(corner, sizes, strict=True))]
            cut = tuple(map(slice, piece.shape))
            if (wrong := Expected(value[cut], budget[cut]).wrong(piece)).any():
                return tuple(map(sum, zip(corner, wrong.nonzero()[0].tolist(), strict=True)))
        return None

    def last_period(self, out: Tensor) -> Tensor:
        """The whole period that lies nearest to the output's far corner."""
        periods = zip(self.whole, self.value.shape, strict=True)
        return out[tuple(slice((n // p - 1) * p, n // p * p) for n, p in periods)]


class Tiling:
    """Of one kernel's trials to one shape. Raises Undecided if there is no room or no way."""

    def __init__(self, tested: KernelUnderTest, shape: Shape) -> None:
        self._tested, self._shape = tested, shape
        self._repeats_rows = tested.spec.leading_axis != "groups"  # or they would change groups
        memory.require_room_to_run(tested.spec, shape, tested.device)
        for m, n in _PERIODS:
            step_m, step_n, _ = tested.spec.align
            rows = min(shape.m, m * step_m) if self._repeats_rows else shape.m
            self.period = shape.resized(m=rows, n=min(shape.n, n * step_n))
            if memory.has_room_to_judge(tested.spec, self.period, tested.device, share=0.25):
                with contextlib.suppress(Unsupported):
                    self._axes = self._find_axes()
                    tested.find_outputs(self.period)
                    return
        raise Undecided("memory", "its reference does not fit, and cannot be judged in pieces")

    def trials(self, distribution: str) -> Iterator[Trial]:
        """Of one period: random inputs first, and then the exact probes."""
        yield self._tested.random_trial(Problem(self.period, distribution))
        with contextlib.suppress(Unsupported):
            yield sums_trial(self._tested, self.period)
        with contextlib.suppress(Unsupported):
            yield from selection_trials(self._tested, self.period)

    def expanded(self, small: Trial) -> tuple[Trial, Operands]:
        """The whole trial, and its operands, which are already in their layouts."""
        layouts, placed = declared_layouts(self._tested.spec), dict(small.operands)
        for name, item in small.operands.items():
            if isinstance(item, Tensor):
                chosen = Layout(column=item.dim() > 1 and item.stride(-2) == 1)
                layout = layouts.get(name, Layout()) if item.is_contiguous() else chosen
                placed[name] = _repeated(item, self._sizes(name, item.shape), layout)
        whole = self._sizes("result", small.expected.shape)
        expected = TiledExpected(small.expected.value, small.expected.budget, whole=whole)
        operands = {n: p.tensor if isinstance(p, Placed) else p for n, p in placed.items()}
        trial = replace(small, shape=self._shape, operands=operands, expected=expected)
        placed.pop("out", None)  # as in staging.place
        return replace(trial, further=(), tiled=True), placed

    def _sizes(self, name: str, sizes: Sequence[int]) -> tuple[int, ...]:
        growth = {2: (self._shape.m, self.period.m), 3: (self._shape.n, self.period.n), 1: (1, 1)}
        pairs = zip(sizes, map(growth.__getitem__, self._axes[name]), strict=True)
        return tuple(-(-size * whole // period) for size, (whole, period) in pairs)

    def _find_axes(self) -> dict[str, list[int]]:
        """By how much each dimension of each tensor grows when M doubles and N trebles."""
        tested, (m, n, k) = self._tested, self.period
        short = self.period.resized(k=tested.fit(1, 1, min(k, _SHORT_K)).k)
        grown = short.resized(m=2 * m if self._repeats_rows else m, n=3 * n)
        small, large = (tested.random_trial(Problem(shape)) for shape in (short, grown))
        first, second = (t.operands | {"result": t.expected.value} for t in (small, large))
        axes, repeated = {}, dict(first)
        for name, item in first.items():
            if isinstance(item, Tensor):
                sizes = list(zip(second[name].shape, item.shape, strict=True))
                if any(size not in (was, 2 * was, 3 * was) for size, was in sizes):
                    raise Unsupported
                axes[name] = [size // was for size, was in sizes]
                repeated[name] = _repeated(item, second[name].shape).tensor
        due = repeated.pop("result")
        # An operation that mixes rows or columns, as a softmax does, gives something else.
        if not torch.allclose(tested.operation.sums(repeated, large.shape)[0].value, due):
            raise Unsupported
        return axes


def require_right(
    tested: KernelUnderTest, small: Trial, trial: Trial, out: Tensor, limit: int = INDEX_LIMIT
) -> None:
    """`trial` repeats `small`. An index can wrap past `limit` elements."""
    expected = trial.expected
    assert isinstance(expected, TiledExpected)
    if (index := expected.first_wrong(out)) is None:
        return
    due = expected.value[tuple(i % p for i, p in zip(index, expected.value.shape, strict=True))]
    seen = f"element {list(index)} is {float(out[index]):.9g}, not {float(due):.9g}"
    if not small.expected.holds(last := expected.last_period(out)):
        off = (last - expected.value).abs().max()
        seen += f", and its last rows are off by {float(off):.3g}"
    with contextlib.suppress(Unsupported):
        # A fault that needs no such size has a better diagnosis there.
        probe_precision(tested, small.shape)
        verify(tested, small)
    largest = max(t.numel() for t in (out, *trial.operands.values()) if isinstance(t, Tensor))
    is_near = abs(out[index] - due) < _LOST_BITS * expected.value.square().mean().sqrt()
    if largest < limit or is_near:
        raise Fault("wrong-values", f"It is wrong {trial.note}: {seen}.")
    raise Fault(
        "index-overflow",
        f"It is wrong {trial.note}, where a tensor has {largest:,} elements: {seen}. It is right "
        f"on the same values at {small.shape}. Compute sizes and offsets in 64 bits.",
    )


def probe_index_overflow(tested: KernelUnderTest, elements: int) -> None:
    """With A and the output, then B and the output, and then the output alone past `elements`."""
    long, side = elements // _SHORT_K + 257, math.isqrt(elements) + 257
    shapes = [(long, _SHORT_K, _SHORT_K), (_SHORT_K, long, _SHORT_K), (side, side, 32)]
    for sizes in shapes[tested.spec.leading_axis == "groups" :]:  # whose rows cannot be repeated
        shape = tested.fit(*sizes)
        if reason := tested.spec.why_not(shape, tested.device):
            raise Unsupported(reason)
        try:
            tiling = Tiling(tested, shape)
        except Undecided as reason:
            raise Unsupported(str(reason)) from None
        trial, placed = tiling.expanded(small := tested.plain_trial(tiling.period))
        require_right(tested, small, trial, tested.run_unguarded(trial, placed), elements)
        del trial, placed


def _repeated(small: Tensor, sizes: Sequence[int], layout: Layout | None = None) -> Placed:
    """Filled by doubling, which needs no memory beside its own."""
    placed = allocate(sizes, small.dtype, small.device, layout or Layout(), None)
    whole, filled = raw(placed.tensor), [min(pair) for pair in zip(small.shape, sizes, strict=True)]
    whole[tuple(map(slice, filled))] = raw(small)[tuple(map(slice, filled))]
    for axis, size in enumerate(sizes):
        while (done := filled[axis]) < size:
            more = min(done, size - done)
            filled[axis] = done + more
            part = whole[tuple(map(slice, filled))]
            part.narrow(axis, done, more).copy_(part.narrow(axis, 0, more))
    return placed
