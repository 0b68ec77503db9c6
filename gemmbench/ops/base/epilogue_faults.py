"""Telling whether a wrong output is the epilogue's doing, and which step's."""

from dataclasses import replace

import torch
from torch import Tensor

from gemmbench import formats
from gemmbench.formats.base.probes import Evidence, Operands
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.ops.base.activations import LOOKALIKES
from gemmbench.ops.base.epilogue_probes import LIFT, Host, is_another, other_gelu, sweep

_WORDS = {"bias": ("bias", "its bias"), "out": ("accumulate", "what `out` held")}


def explain(operation: Host, seen: Evidence, operands: Operands, shape: Shape) -> Fault | None:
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
        how = _scaled_too(operation, seen, operands, shape, name)
        if how := how or _mistake(operation, seen, product, addends, name):
            return Fault(_WORDS[name][0], f"It {how}, in {seen.where}: {seen.example}.")
    in_steps = replace(epilogue, fused=False)
    value, carried, bent, _ = in_steps.finished(product, addends)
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


def _activation_fault(operation: Host, seen: Evidence, shape: Shape, device: str) -> Fault | None:
    """If it is wrong on the bend by more than any rounding, and right on the same sums past it."""
    stored, x = sweep(operation, shape, device)
    out, epilogue = seen.output_on(stored), operation.epilogue

    def is_near(values: Tensor, x: Tensor) -> bool:
        unfused = replace(epilogue, fused=False).finished(x, {}).carried(x * 0)
        return bool(
            ((out - values).abs() <= unfused + 2 * epilogue.output.unit * values.abs()).all()
        )

    if is_near(epilogue.activated(x), x):
        return other_gelu(operation, out, x)
    if not seen.passes(sweep(operation, shape, device, LIFT)[0]):
        return None
    nearest = min(LOOKALIKES, key=lambda name: float((out - LOOKALIKES[name](x)).norm()))
    if nearest != epilogue.activation and is_near(LOOKALIKES[nearest](x), x.abs()):
        return is_another(epilogue.activation, nearest, f", at {shape}")
    worst = (out - epilogue.activated(x)).abs().nan_to_num(torch.inf).argmax()
    at, gave = (float(values.expand_as(out).flatten()[worst]) for values in (x, out))
    due = float(epilogue.activated(x.new_tensor(at)))
    return Fault(
        "activation",
        f"Its {epilogue.activation} is wrong at {shape}: of {at:g} it makes {gave:.6g}, not "
        f"{due:.6g}. It is right on large positive values, which it is to leave alone.",
    )


def _scaled_too(
    operation: Host, seen: Evidence, operands: Operands, shape: Shape, name: str
) -> str:
    """If, with a product of zero, it is wrong with these scales and right with scales of 1."""
    zeros = (
        operands["a"].new_zeros(size, dtype=torch.float64) for size in operation.sizes(shape)[:2]
    )
    neutral = operation.format.exact(*zeros)
    if len(neutral) == 2 or not seen.passes(operands | neutral):
        return ""
    if seen.passes(
        operands | {"b": neutral["b"]} | {n: x for n, x in neutral.items() if "zero" in n}
    ):
        return ""
    return f"applies the scales to {_WORDS[name][1]} too"


def _mistake(operation: Host, seen: Evidence, product: Tensor, addends: Operands, name: str) -> str:
    """One that gives this very output."""
    epilogue, own, noun = operation.epilogue, addends[name], _WORDS[name][1]
    lost = "overwrites `out`, where it must add to it" if name == "out" else "leaves out its bias"
    changed = {lost: own * 0, f"adds {noun} twice": own * 2, f"subtracts {noun}": -own}
    changed |= {f"adds {noun} {times} times": own * times for times in (3, 4, 8, 16)}
    for narrow, number in formats.floats().items():
        if number != operation.output and number.size <= operation.output.size:
            changed[f"narrows {noun} to {narrow}"] = number.rounded(own)
    for words, new in changed.items():
        # A kernel that loses or repeats a step may well round twice too.
        slack = 0.0 if words.startswith("narrows") else product.abs() * operation.output.unit
        value = epilogue.finished(product, addends | {name: new}).value
        if not torch.equal(new, own) and seen.fits(value, slack):
            return words
    late = epilogue.activated(product) + own
    if epilogue.activation and seen.fits(late, product.abs() * operation.output.unit):
        return "adds its bias after the activation"
    return ""
