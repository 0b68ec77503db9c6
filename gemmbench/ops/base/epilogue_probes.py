"""Probes of an epilogue, which the other exact probes leave neutral, and its diagnoses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from gemmbench import formats
from gemmbench.formats.base.draws import Draws
from gemmbench.formats.base.numbers import Integer
from gemmbench.formats.base.probes import Evidence, Operands, Probe, large_sums
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.ops.base.activations import ACTIVATIONS, LOOKALIKES, OTHER_GELU, PAST_ACTIVATIONS

if TYPE_CHECKING:
    from gemmbench.ops.base.operation import Operation

# An input of the activation is a sum of this many values, so that four-bit codes can make it.
# More lift it past the activation's bend.
_TERMS, _LIFTING_TERMS, _LIFT = 3, 13, PAST_ACTIVATIONS + 8
_MOST_SLOTS = 16  # different inputs in one row
# Here the two GELUs differ by many last places of even a bfloat16 output.
_TELLING = (-4.5, -2.25)
_WORDS = {"bias": ("bias", "its bias"), "out": ("accumulate", "what `out` held")}


def probes(operation: "Operation", draws: Draws, shape: Shape) -> Iterator[Probe]:
    for name in operation.epilogue.operands:
        yield _alone(operation, draws, shape, name, (-2, 9))
        yield _cancelling(operation, draws, shape, name)
    if operation.epilogue.activation:
        stored, x = _sweep(operation, shape, draws.device)
        yield Probe(stored, _unexplained, inspect=lambda out, _: _other_gelu(operation, out, x))


def range_probes(operation: "Operation", draws: Draws, shape: Shape) -> Iterator[Probe]:
    output, single = operation.output, formats.number("float32")
    low = max(output.min_exponent, single.min_exponent + output.fraction_bits)
    for name in operation.epilogue.operands:
        high = min(output.max_exponent, single.max_exponent) - 1
        yield _alone(operation, draws, shape, name, (low, high))


def explain(
    operation: "Operation", seen: Evidence, operands: Operands, shape: Shape
) -> Fault | None:
    epilogue, device = operation.epilogue, operands["a"].device.type
    if epilogue.activation and (fault := _activation_fault(operation, seen, shape, device)):
        return fault
    if epilogue.accumulate and torch.equal(seen.out, operands["out"].double()):
        return Fault("accumulate", f"It leaves `out` as it was, at {shape}. Add to it in place.")
    product = operation.multiply(*operation.format.matrices(operands), shape)
    addends = operation.addends(operands, shape)
    names = [name for name in addends if bool(operands[name].any())]

    def cures(names: list[str]) -> bool:
        return seen.passes(operands | {name: operands[name] * 0 for name in names})

    culprits = [name for name in names if cures([name])][:1]
    culprits = culprits or (names if names[1:] and cures(names) else [])
    for name in culprits:
        if how := _mistake(operation, seen, product, addends, name):
            return Fault(_WORDS[name][0], f"It {how}, in {seen.where}: {seen.example}.")
    value, carried, bent, _ = replace(
        epilogue, fused=epilogue.fused and not (names or epilogue.activation)
    ).finished(product, addends)
    only_where_bent = bent is not None and not bool((seen.wrong & ~bent).any())
    if epilogue.fused and (culprits or only_where_bent) and seen.fits(value, carried(value * 0)):
        return Fault(
            "unfused",
            f"It rounds to {operation.output.name} between the steps of its epilogue, which shows "
            f"in {seen.where}: {seen.example}. Round once, at the end, or declare fused=False.",
        )
    if not culprits:
        return None
    return Fault(
        _WORDS[culprits[0]][0],
        f"It mishandles {' and '.join(_WORDS[name][1] for name in culprits)}: it is wrong in "
        f"{seen.where} ({seen.example}), and right when that is all 0. Look for where it is "
        "misplaced, scaled, or added at the wrong step.",
    )


def _unexplained(_: Evidence) -> None:
    """The judge asks `explain` about every wrong output, whichever probe showed it."""


def _alone(
    operation: "Operation", draws: Draws, shape: Shape, name: str, exponents: tuple[int, int]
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


def _cancelling(operation: "Operation", draws: Draws, shape: Shape, name: str) -> Probe:
    """It takes a large product off again, which leaves whatever a rounding in between did."""
    row, b = large_sums(operation.format, operation.output, draws, Shape(1, shape.n, shape.k))
    stored = operation.format.exact(row.expand(shape.m, -1), b)
    a, b = operation.format.matrices(stored)
    values = (PAST_ACTIVATIONS - a[0] @ b).expand(operation.epilogue_sizes(shape)[name])
    return Probe(stored | {name: operation.output.cast(values)}, _unexplained)


def _sweep(
    operation: "Operation", shape: Shape, device: str, lift: float = 0
) -> tuple[Operands, Tensor]:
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


def _other_gelu(operation: "Operation", out: Tensor, x: Tensor) -> Fault | None:
    """A hardware tanh may put one element on the other curve, but not all of them."""
    own, telling = operation.epilogue.activation, (x >= _TELLING[0]) & (x <= _TELLING[1])
    if own not in OTHER_GELU or len(x[telling].unique()) < 2:
        return None
    other = OTHER_GELU[own]
    from_own, from_other = (((out - ACTIVATIONS[f](x)) * telling).norm() for f in (own, other))
    return _is_another(own, other, "") if 2 * from_other < from_own else None


def _is_another(own: str, other: str, where: str) -> Fault:
    advice = f' Compute {own}, or declare activation="{other}".' if other in ACTIVATIONS else ""
    gelu = ", the other GELU," * (other == OTHER_GELU.get(own))
    return Fault("activation", f"It applies {other}{gelu} in place of {own}{where}.{advice}")


def _activation_fault(
    operation: "Operation", seen: Evidence, shape: Shape, device: str
) -> Fault | None:
    """If it is wrong on the bend by more than any rounding, and right on the same sums past it."""
    stored, x = _sweep(operation, shape, device)
    out, epilogue = seen.output_on(stored), operation.epilogue

    def is_near(values: Tensor, x: Tensor) -> bool:
        unfused = replace(epilogue, fused=False).finished(x, {}).carried(x * 0)
        return bool(
            ((out - values).abs() <= unfused + 2 * epilogue.output.unit * values.abs()).all()
        )

    if is_near(epilogue.activated(x), x):
        return _other_gelu(operation, out, x)
    if not seen.passes(_sweep(operation, shape, device, _LIFT)[0]):
        return None
    nearest = min(LOOKALIKES, key=lambda name: float((out - LOOKALIKES[name](x)).norm()))
    if nearest != epilogue.activation and is_near(LOOKALIKES[nearest](x), x.abs()):
        return _is_another(epilogue.activation, nearest, f", at {shape}")
    worst = (out - epilogue.activated(x)).abs().nan_to_num(torch.inf).argmax()
    at, gave = (float(values.expand_as(out).flatten()[worst]) for values in (x, out))
    due = float(epilogue.activated(x.new_tensor(at)))
    return Fault(
        "activation",
        f"Its {epilogue.activation} is wrong at {shape}: of {at:g} it makes {gave:.6g}, not "
        f"{due:.6g}. It is right on large positive values, which it is to leave alone.",
    )


def _mistake(
    operation: "Operation", seen: Evidence, product: Tensor, addends: Operands, name: str
) -> str:
    """One that gives this very output."""
    epilogue, own, noun = operation.epilogue, addends[name], _WORDS[name][1]
    lost = "overwrites `out`, where it must add to it" if name == "out" else "leaves out its bias"
    changed = {lost: own * 0, f"adds {noun} twice": own * 2, f"subtracts {noun}": -own}
    changed |= {f"adds {noun} {times} times": own * times for times in (3, 4, 8, 16)}
    for narrow, number in formats.floats().items():
        if number != operation.output and number.size <= operation.output.size:
            changed[f"narrows {noun} to {narrow}"] = number.rounded(own)
    values = {
        words: lambda new=new: epilogue.finished(product, addends | {name: new}).value
        for words, new in changed.items()
        if not torch.equal(new, own)
    }
    if epilogue.activation:
        values["adds its bias after the activation"] = lambda new=own: (
            epilogue.activated(product) + new
        )
    # A kernel that gets this wrong may well round twice too.
    slack = product.abs() * operation.output.unit
    return next(
        (
            words
            for words, value in values.items()
            if seen.fits(value(), slack * ("narrows" not in words))
        ),
        "",
    )
