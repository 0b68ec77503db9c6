"""Probes of an epilogue, which the other exact probes leave neutral."""

from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from gemmbench import formats
from gemmbench.formats.base.draws import Draws
from gemmbench.formats.base.format import Format
from gemmbench.formats.base.large_sums import large_sums
from gemmbench.formats.base.numbers import Integer, Number
from gemmbench.formats.base.probes import Evidence, Operands, Probe
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.ops.base.activations import ACTIVATIONS, OTHER_GELU, PAST_ACTIVATIONS
from gemmbench.ops.base.epilogue import Epilogue

# An input of the activation is a sum of this many values, so that four-bit codes can make it.
# More lift it past the activation's bend.
_TERMS, _LIFTING_TERMS, LIFT = 3, 13, PAST_ACTIVATIONS + 8
_MOST_SLOTS = 16  # different inputs in one row
# Here the two GELUs differ by many last places of even a bfloat16 output.
_TELLING = (-4.5, -2.25)


class Host(Protocol):
    """The operation that an epilogue ends."""

    format: Format
    output: Number
    epilogue: Epilogue

    def sizes(self, shape: Shape) -> tuple[tuple[int, ...], ...]: ...
    def epilogue_sizes(self, shape: Shape) -> dict[str, tuple[int, ...]]: ...
    def multiply(self, a: Tensor, b: Tensor, shape: Shape) -> Tensor: ...
    def addends(self, operands: Operands, shape: Shape) -> Operands: ...


def probes(operation: Host, draws: Draws, shape: Shape) -> Iterator[Probe]:
    for name in operation.epilogue.operands:
        yield _alone(operation, draws, shape, name, (-2, 9))
        yield _cancelling(operation, draws, shape, name)
    if operation.epilogue.activation:
        stored, x = sweep(operation, shape, draws.device)
        yield Probe(stored, _unexplained, inspect=lambda out, _: other_gelu(operation, out, x))


def range_probes(operation: Host, draws: Draws, shape: Shape) -> Iterator[Probe]:
    output, single = operation.output, formats.number("float32")
    low = max(output.min_exponent, single.min_exponent + output.fraction_bits)
    for name in operation.epilogue.operands:
        high = min(output.max_exponent, single.max_exponent) - 1
        yield _alone(operation, draws, shape, name, (low, high))


def _unexplained(_: Evidence) -> None:
    """The judge asks `explain` about every wrong output, whichever probe showed it."""


def _alone(
    operation: Host, draws: Draws, shape: Shape, name: str, exponents: tuple[int, int]
) -> Probe:
    """With a product of zero, so that the output shows every bit of what is added."""
    (m, n, k), output, size = shape, operation.output, operation.epilogue_sizes(shape)[name]
    rows = torch.Size(size).numel() // n
    values = draws.significands(rows, n, output.fraction_bits) * draws.signs(rows, n)
    # Large and positive first, so that something gets past an activation.
    values[:, 0] = values[:, 0].abs()
    powers = draws.integers(rows, n, *exponents).index_fill_(1, values.new_zeros(1).long(), 9)
    if isinstance(output, Integer):
        powers = powers.clamp(min=2)
    stored = operation.format.exact(values.new_zeros(m, k), values.new_ones(k, n))
    return Probe(stored | {name: output.cast(values * 2**powers).view(size)}, _unexplained)


def _cancelling(operation: Host, draws: Draws, shape: Shape, name: str) -> Probe:
    """It takes a large product off again, which leaves whatever a rounding in between did."""
    row, b = large_sums(operation.format, operation.output, draws, Shape(1, shape.n, shape.k))
    stored = operation.format.exact(row.expand(shape.m, -1), b)
    a, b = operation.format.matrices(stored)
    values = (PAST_ACTIVATIONS - a[0] @ b).expand(operation.epilogue_sizes(shape)[name])
    return Probe(stored | {name: operation.output.cast(values)}, _unexplained)


def sweep(operation: Host, shape: Shape, device: str, lift: float = 0) -> tuple[Operands, Tensor]:
    """Products from −8 to 8 in eighths, which any output holds, and those values without `lift`."""
    (m, n, k), number = shape, operation.format.a
    slots = max(1, min(_MOST_SLOTS, (k - _LIFTING_TERMS) // _TERMS))
    index = torch.arange(m * slots, device=device).view(m, slots)
    rest = ((index * 37 + 40) % 128 - 64).double() / 8  # shuffled, and −3 first
    a, b = rest.new_zeros(m, k), rest.new_zeros(k, n)
    chosen = torch.arange(slots, device=device)[:, None] == torch.arange(n, device=device) % slots
    used = min(_TERMS * slots, k)
    for start in range(0, used, slots):
        a[:, start : start + slots], b[start : start + slots] = number.rounded(rest), chosen
        rest -= a[:, start : start + slots]
    x = a @ b
    for column in range(used, min(used + _LIFTING_TERMS, k)):
        a[:, column], b[column] = (part := min(lift, number.largest_whole)), 1
        lift -= part
    return operation.format.exact(a, b), x


def other_gelu(operation: Host, out: Tensor, x: Tensor) -> Fault | None:
    """A hardware tanh may put one element on the other curve, but not all of them."""
    own, telling = operation.epilogue.activation, (x >= _TELLING[0]) & (x <= _TELLING[1])
    if own not in OTHER_GELU or len(x[telling].unique()) < 2:
        return None
    other = OTHER_GELU[own]
    from_own, from_other = (((out - ACTIVATIONS[f](x)) * telling).norm() for f in (own, other))
    return is_another(own, other, "") if 2 * from_other < from_own else None


def is_another(own: str, other: str, where: str) -> Fault:
    advice = f' Compute {own}, or declare activation="{other}".' if other in ACTIVATIONS else ""
    gelu = ", the other GELU," * (other == OTHER_GELU.get(own))
    return Fault("activation", f"It applies {other}{gelu} in place of {own}{where}.{advice}")
