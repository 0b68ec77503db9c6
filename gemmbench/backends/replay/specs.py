"""A product as a case: a kernel for its kind of call, and a problem for its sizes.

A name and a fingerprint come from the product alone, and from no code. So curves go on when a
workload is recorded again, and two stacks pair up.
"""

import dataclasses
import functools
import hashlib
import json
import math

from gemmbench.backends.replay.declarations import Extras, declarations_of, extras_of, output_dtype
from gemmbench.kernels.kernel import kernel, registered
from gemmbench.model.measurement import letters_of
from gemmbench.model.problem import Problem, Shape
from gemmbench.model.product import FULL_ALIGNMENT, Flags, Product, Tensor
from gemmbench.model.replay import ReplaySpec
from gemmbench.model.spec import Spec
from gemmbench.support.errors import Unsupported, UsageError

_SHORT = {
    **{"float64": "fp64", "float32": "fp32", "float16": "fp16", "bfloat16": "bf16"},
    **{"float8_e4m3fn": "e4m3", "float8_e5m2": "e5m2", "float4_e2m1fn_x2": "e2m1"},
}
_FLAG_WORDS = {
    ("fp32_precision", "tf32"): "tf32",
    ("fp32_precision", "bf16"): "asbf16",
    ("reduced_precision_reduction", False): "fullsums",
    ("split_k", False): "nosplitk",
    ("fp16_accumulation", True): "fp16sums",
    ("blas", "cublaslt"): "cublaslt",
    ("mkldnn", False): "nomkldnn",
}
_IN_WORDS = ("out_dtype", "use_gelu")
_HASH_CHARACTERS = 6
# These say how a kernel computes, and not what it takes or gives.
_HOW = ("narrow_sums", "fast_accumulation", "fused", "replay")


def problem_of(product: Product) -> Problem:
    m, n, k = product.mnk
    if product.group_sizes and product.divided_axis == 0:
        return Problem(Shape(m, n, k).grouped(*product.group_sizes))
    counted = product.is_grouped or len(product.a.sizes) == 3
    return Problem(Shape(m, n, k, product.batch * product.groups if counted else 0))


@functools.cache
def spec_of(product: Product) -> ReplaySpec:
    try:
        spec, unsupported = _declared(product), ""
    except (Unsupported, UsageError) as reason:
        dtype = product.a.dtype
        spec, unsupported = Spec("", dtype, output_dtype(product), dtype), str(reason)
    words, kind, own = _words(product), _kind(product), _own(product)
    kind += [item for item in spec.options if item[0] == "block"]
    name = _name(words, kind, own)
    declared = {field.name: getattr(spec, field.name) for field in dataclasses.fields(Spec)}
    declared |= {"name": name, "fingerprint": _digest(words, kind, own)}
    if kind or own:  # so that it shares inputs with no other kernel
        declared["options"] = (*spec.options, ("replay", name))
    probed_as = _name(words, kind, [])
    return ReplaySpec(**declared, product=product, probed_as=probed_as, unsupported=unsupported)


def can_take(spec: Spec, replay: ReplaySpec) -> bool:
    """Whether a user's kernel computes the product. Its layouts and sizes are asked apart."""

    def computes(one: Spec) -> object:
        return one.dtype, one.out_dtype, {k: v for k, v in one.options if k not in _HOW}

    if replay.unsupported or extras_of(replay.product) != Extras():
        return False
    return computes(spec) == computes(replay)


def _declared(product: Product) -> Spec:
    # Only the model's own layouts matter, so no others are probed.
    spec = kernel(contiguous=True, uses="torch", **declarations_of(product))(lambda out: None).spec
    registered.pop()
    # Groups that divide K or N are no part of a shape, which counts them as it does batches.
    divided = extras_of(product).groups_divide
    return dataclasses.replace(spec, leading_axis="batch") if divided else spec


def _name(words: list[str], kind: list[object], own: list[object]) -> str:
    return "-".join([*words, _digest(kind, own)[:_HASH_CHARACTERS]] if kind or own else words)


def _words(product: Product) -> list[str]:
    """Such as addmm-bf16-nt: the operator, its types, and which operands are transposed."""
    dtypes = dict.fromkeys((product.a.dtype, product.b.dtype, output_dtype(product)))
    flags = dataclasses.asdict(product.flags).items() - dataclasses.asdict(Flags()).items()
    return [
        product.operator.lstrip("_") + f".{product.overload}" * (product.overload != "default"),
        *["gelu"] * (("use_gelu", True) in product.options),
        *(_SHORT.get(dtype, dtype) for dtype in dtypes),
        letters_of(product.a.layout, product.b.layout),
        *sorted(_FLAG_WORDS[flag] for flag in flags),
    ]


def _kind(product: Product) -> list[object]:
    """What its words leave unsaid of how it is called, at any shape."""
    found: list[object] = [item for item in sorted(product.options) if item[0] not in _IN_WORDS]
    for tensor in product.tensors:
        spans = [size != 1 for size in tensor.sizes]
        is_usual_c = tensor.name == "self" and (spans == [True] or product.operator.endswith("_"))
        if tensor in (product.a, product.b):
            found += [(tensor.name, len(spans))] if product.is_grouped else []
        elif not (is_usual_c or tensor.name in ("offs", "out")):
            found.append((tensor.name, tensor.dtype, spans))
    is_usual = [("self", 2), ("mat2", 3)]  # for groups, which then divide A's rows
    return [] if found == is_usual else found


def _own(product: Product) -> list[object]:
    """What its problem leaves unsaid of this one product."""
    found: list[object] = [
        (tensor.name, tensor.strides, tensor.alignment)
        for tensor in product.tensors
        if not _is_plain(tensor, product)
    ]
    shape = problem_of(product).shape
    if product.group_sizes and not (shape.groups and shape.m == product.mnk[0]):
        found.append(product.mnk[0] if shape.groups else product.group_sizes)
    return found


def _is_plain(tensor: Tensor, product: Product) -> bool:
    """Aligned, with the strides of a new tensor or, for A and B, of its transpose."""
    sizes = list(tensor.sizes)
    column = tensor.layout == "column" and tensor in (product.a, product.b)
    if column:
        sizes[-2:] = sizes[:-3:-1]
    dense = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    if column:
        dense[-2:] = dense[:-3:-1]
    return tensor.alignment == FULL_ALIGNMENT and tuple(dense) == tensor.strides


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]
