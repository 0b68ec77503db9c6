"""A product as `@gemmbench.kernel` would declare it, and what no declaration can say of it."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from gemmbench import formats
from gemmbench.model.product import Product, Tensor
from gemmbench.support.errors import Unsupported

_FLOATS = ("float64", "float32", "bfloat16", "float16")
_FP8 = ("float8_e4m3fn", "float8_e5m2")
_MICROSCALED: dict[tuple[str, ...], str] = {
    ("float8_e4m3fn", "float8_e8m0fnu"): "mxfp8",
    ("float4_e2m1fn_x2", "float8_e8m0fnu"): "mxfp4",
    ("float4_e2m1fn_x2", "float8_e4m3fn", "float32"): "nvfp4",
}
_BLOCK = 128
# torch's ScalingType, by which the _v2 operators are told what their scales are.
_RECIPES: dict[int, str | int] = {0: "tensor", 1: "row", 4: 1, 5: _BLOCK}
_GROUPED_BYTES = 16  # each stride of a grouped product must be a multiple of this


class Extras(NamedTuple):
    """The result is alpha·(A @ B) + beta·C. A product that can be declared has these defaults."""

    alpha: float = 1
    beta: float = 0
    # For each of C's dimensions, whether it is the output's, or 1 and so broadcast.
    addend: tuple[bool, ...] | None = None
    adds_batches: bool = False
    groups_divide: str = ""  # k for a weight's gradient, or n. Those that divide m are declared


def adds_in_place(product: Product) -> bool:
    """A product does not say whether `out` is C itself. One that lies like C is taken to be."""
    added, out = product.bias, product.tensor("out")
    return added is not None and (
        product.operator.endswith("_") or replace(added, name="out") == out
    )


def extras_of(product: Product) -> Extras:
    options, added = dict(product.options), product.bias
    alpha, beta = options.get("alpha", 1), options.get("beta", 1)
    assert isinstance(alpha, int | float) and isinstance(beta, int | float)
    extras = Extras(
        alpha=alpha,
        adds_batches=product.operator.startswith("addbmm"),
        groups_divide=("", "n", "k")[product.divided_axis] if product.group_sizes else "",
    )
    if added is None:
        return extras
    in_place, is_column = adds_in_place(product), len(product.b.sizes) == 1
    if extras == Extras() and beta == 1 and not is_column:
        is_bias = added.sizes[-1:] == product.mnk[1:2] and set(added.sizes[:-1]) <= {1}
        if in_place or is_bias or product.is_grouped:
            return extras
    spans = tuple(in_place or size != 1 for size in added.sizes) + (False,) * is_column
    return extras._replace(beta=beta, addend=spans)


def declarations_of(product: Product) -> dict[str, Any]:
    """Raises Unsupported, with the reason, for a product that the judge has no format for."""
    extras = extras_of(product)
    if extras.alpha == 0:
        raise Unsupported("its alpha is 0, so it multiplies nothing")
    if extras.groups_divide == "n" and sum(product.group_sizes) < product.divided_size:
        raise Unsupported("its groups leave some of the output's columns unwritten")
    declared: dict[str, Any] = _format(product) | {
        "a_layout": _layout(product.a),
        "b_layout": "column" if "pack" in product.operator else _layout(product.b),
    }
    if product.group_sizes and not extras.groups_divide:
        declared["op"] = "grouped"
    elif len(product.a.sizes) == 3 and not extras.groups_divide:
        declared["op"] = "batched"
    if product.is_grouped:
        step = _GROUPED_BYTES // formats.number(product.a.dtype).size
        declared["align"] = (step if declared["a_layout"] == "column" else 1, step, step)
    # These keep the probes to sizes that the operator takes, and it took the product's own.
    rows = math.gcd(*product.group_sizes) if declared.get("op") == "grouped" else product.mnk[0]
    steps = declared.get("align", (1, 1, 1))
    declared["align"] = tuple(map(math.gcd, steps, (rows, *product.mnk[1:])))
    if product.bias and extras.addend is None:
        # torch does not promise to fuse them, and does not on every path.
        declared |= {"accumulate" if adds_in_place(product) else "bias": True}
        declared["fused"] = False
    if product.operator == "_addmm_activation":
        if extras != Extras():
            raise Unsupported("an activation is judged only after a product and a plain bias")
        gelu = "gelu_tanh" if product.device == "cuda" else "gelu"
        declared["activation"] = gelu if dict(product.options).get("use_gelu") else "relu"
        declared["fused"] = False
    return declared


def output_dtype(product: Product) -> str:
    if out := product.tensor("out"):
        return out.dtype
    usual = {"_int_mm": "int32"}.get(product.operator, product.a.dtype)
    usual = "bfloat16" if "scaled_grouped" in product.operator else usual
    return str(dict(product.options).get("out_dtype") or usual)


def microscaled_format(product: Product) -> str | None:
    """By its elements and its scales, which must be swizzled as Blackwell reads them."""
    scales = (tensor.dtype for tensor in product.tensors if tensor.name == "scale_a")
    is_swizzled = dict(product.options).get("swizzle_a", (1,)) in ((1,), (1, 0))
    if product.is_grouped or product.a.dtype != product.b.dtype or not is_swizzled:
        return None
    return _MICROSCALED.get((product.a.dtype, *scales))


def scale_blocks(product: Product) -> list[str | int]:
    """For A and then B: tensor, row, or how many of A's rows or B's columns share a block."""
    options, (m, n, k) = dict(product.options), product.mnk
    scales = [tensor for tensor in product.tensors if tensor.name in ("scale_a", "scale_b")]
    if [scale.dtype for scale in scales] != ["float32"] * 2:
        raise Unsupported("the judge has no format for these scales")
    if product.is_grouped:
        return ["row", "row"]
    if recipes := [options[name] for name in ("recipe_a", "recipe_b") if name in options]:
        return [_RECIPES.get(r[0], "") if isinstance(r, tuple) and r else "" for r in recipes]
    sizes = [scale.sizes for scale in scales]
    if all(set(size) <= {1} for size in sizes):
        return ["tensor", "tensor"]
    if sizes == [(m, 1), (1, n)]:
        return ["row", "row"]
    along_k = -(-k // _BLOCK)
    return [1 if sizes[0] == (m, along_k) else _BLOCK, 1 if sizes[1] == (along_k, n) else _BLOCK]


def _format(product: Product) -> dict[str, Any]:
    operator, dtype, output = product.operator, product.a.dtype, output_dtype(product)
    declared: dict[str, Any] = {"dtype": dtype, "out_dtype": output}
    if operator == "_int_mm" and dtype == product.b.dtype == "int8":
        return declared | {"align": (1, 8, 8)}
    if microscaled := microscaled_format(product):
        declared |= {"dtype": microscaled, "align": (1, 16, 32)}
    elif "scaled" in operator:
        declared |= _scaling(product)
    elif dtype not in _FLOATS:
        raise Unsupported(f"the judge has no format for {dtype} in {operator}")
    elif "int4pack" in operator:
        group = dict(product.options).get("qGroupSize")
        # On a GPU, K is packed in tiles of 16, as many at a time as twice B's last size.
        step = 1 if operator.endswith("_for_cpu") else 32 * product.b.sizes[-1]
        declared |= {"weights": "int4", "group": group, "align": (1, 16, step)}
    elif "int8pack" in operator:
        declared |= {"weights": "int8", "scale_dtype": dtype, "align": (1, 1, 16)}
    else:
        declared |= _allowed_by_flags(product, output)
    if output not in _FLOATS:
        raise Unsupported(f"the judge has no format for an output in {output}")
    return declared


def _allowed_by_flags(product: Product, output: str) -> dict[str, Any]:
    flags, dtype = product.flags, product.a.dtype
    if dtype == "float32" and flags.fp32_precision != "ieee":
        return {"precision": {"tf32": "tf32", "bf16": "bfloat16"}[flags.fp32_precision]}
    # The switches for 16-bit sums are cuBLAS's, and partial sums are kept in the output's type.
    if product.device != "cuda" or dtype not in ("bfloat16", "float16") or output != dtype:
        return {}
    if flags.fp16_accumulation and dtype == "float16":
        return {"narrow_sums": "all"}
    return {"narrow_sums": "partial"} if flags.reduced_precision_reduction else {}


def _scaling(product: Product) -> dict[str, Any]:
    of_a, of_b = scale_blocks(product)
    if product.a.dtype not in _FP8 or product.b.dtype not in _FP8:
        raise Unsupported(f"the judge has no format for {product.a.dtype} times {product.b.dtype}")
    if product.is_grouped and (len(product.a.sizes), len(product.b.sizes)) != (2, 3):
        raise Unsupported("scaled groups are replayed only where they divide A's rows")
    fast = bool(dict(product.options).get("use_fast_accum"))
    declared = {"b_dtype": product.b.dtype, "fast_accumulation": fast, "align": (1, 16, 16)}
    if isinstance(of_a, int) and isinstance(of_b, int):
        return declared | {"scaling": "block", "block": (of_a, of_b, _BLOCK)}
    if of_a != of_b or not of_a:
        raise Unsupported("the judge has no format for this pair of scales")
    return declared | {"scaling": of_a}


def _layout(tensor: Tensor) -> str:
    """Any other is the product's own, and is laid out as it was once the judge has staged it."""
    return "column" if tensor.layout == "column" else "row"
