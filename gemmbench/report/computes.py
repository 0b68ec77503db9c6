"""What a kernel computes, in words, from its declarations."""

from collections.abc import Iterator, Mapping
from typing import Any

from gemmbench.backends import registry
from gemmbench.model.measurement import Case, Form, Measurement
from gemmbench.model.problem import Problem

_TYPES = {
    **{"float64": "FP64", "float32": "FP32", "float16": "FP16", "bfloat16": "BF16"},
    **{"float8_e4m3fn": "FP8 E4M3", "float8_e5m2": "FP8 E5M2", "uint4": "unsigned INT4"},
    "tf32x3": "3×TF32",
}
_SCALES = {
    "tensor": "a scale for each tensor",
    "row": "a scale for each row of A and column of B",
    "mxfp8": "a power-of-two scale for each 32 along K",
    "mxfp4": "a power-of-two scale for each 32 along K",
    "nvfp4": "an FP8 scale for each 16 along K",
}
_ACTIVATIONS = {"relu": "ReLU", "gelu": "GELU", "gelu_tanh": "GELU (tanh form)", "silu": "SiLU"}
_FLAGS = {
    "zero_point": "a zero point for A",
    "fast_accumulation": "fast accumulation",
    "narrow_sums": "16-bit sums allowed",
}
# A declaration that is in none of these tables is from a new format or operation, and is quoted.
_WORDED = {
    *("out_dtype", "precision", "b_dtype", "weights", "scaling", "block", "scale_dtype", "zeros"),
    *("group", "bias", "activation", "accumulate", "fused", "op", "own_reference", "operator"),
    *("replay", *_FLAGS),
}


def claim_text(claim: str) -> str:
    """Such as BF16×INT4, for bfloat16×int4."""
    return "×".join(map(_type, claim.split("×")))


def computes(m: Measurement) -> str:
    """Earlier releases stored no declarations, but a built-in kernel still has its own."""
    form, declared = m.form, m.declared
    if not declared and (kernel := registry.builtin().get(m.kernel)):
        case = Case(kernel.spec, Problem.parse(m.problem))
        if kernel.spec.claim == m.claim:
            form, declared = case.form, case.declared
    if not declared:
        form, declared = _from_claim(m)
    if not form.dtype:
        return "A matrix product, of types that were not recorded"
    return ", ".join(_parts(form, declared))


def _from_claim(m: Measurement) -> tuple[Form, dict[str, Any]]:
    first, _, second = m.claim.partition("×")
    dtype = m.form.dtype or ("float32" if first.startswith("tf32") else first)
    declared: dict[str, Any] = {"precision": first, "bias": m.form.bias}
    if second:
        declared["b_dtype" if second.startswith("float8") else "weights"] = second
    if m.shape.count:
        declared["op"] = "grouped" if m.form.groups > 1 else "batched"
    return Form(dtype, m.form.a_layout, m.form.b_layout), declared


def _parts(form: Form, declared: Mapping[str, Any]) -> Iterator[str]:
    weights, op = declared.get("weights"), declared.get("op", "")
    b = f"{_type(weights)} weights" if weights else _type(declared.get("b_dtype", form.dtype))
    product = f"{_type(form.dtype)} × {b}"
    if output := declared.get("out_dtype"):
        product += f" → {_type(output)}"
    if declared.get("own_reference"):
        yield f"Its own operation or inputs: {product}"
    elif operator := declared.get("operator"):
        yield f"A replay of torch's {operator}: {product}"
    else:
        yield product
    if op and op != "custom":
        yield {"batched": "in batches", "grouped": "in groups of rows"}.get(op, f"as op={op}")
    if form.dtype == "float32" and declared["precision"] not in ("float32", ""):
        yield f"multiplied as {_type(declared['precision'])}"
    if "out_dtype" in declared:  # a claim alone does not tell how it is scaled
        yield from _scales(form.dtype, declared)
    yield from (text for key, text in _FLAGS.items() if declared.get(key))
    if declared.get("bias"):
        yield "plus a bias"
    if activation := declared.get("activation"):
        yield f"then {_ACTIVATIONS.get(activation, activation)}"
    if declared.get("accumulate"):
        yield "added to the output"
    layouts = {"A": form.a_layout, "B": form.b_layout}
    for layout, text in (("column", "column-major"), ("strided", "strided")):
        if operands := [name for name in layouts if layouts[name] == layout]:
            yield f"{' and '.join(operands)} {text}"
    yield from (f"{key}={value}" for key, value in declared.items() if key not in _WORDED)


def _scales(dtype: str, declared: Mapping[str, Any]) -> Iterator[str]:
    weights, kind = declared.get("weights"), _type(declared.get("scale_dtype", "float32"))
    if weights in ("int4", "uint4"):
        zeros = " and zeros" if declared.get("zeros", True) else ""
        yield f"{kind} scales{zeros} for each {declared.get('group', 128)} along K"
    elif weights == "int8":
        yield f"{kind} scales for each column"
    elif declared.get("scaling") == "block":
        rows, columns, depth = declared.get("block", (1, 128, 128))
        yield f"{kind} scales for each {rows}×{depth} of A and {depth}×{columns} of B"
    elif text := _SCALES.get(weights or declared.get("scaling") or dtype):
        yield text


def _type(name: object) -> str:
    return _TYPES.get(str(name), str(name).upper())
