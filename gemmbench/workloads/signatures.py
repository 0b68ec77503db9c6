"""The arguments of ATen's products, for reading files and traces where torch is not imported."""

from gemmbench.model.problem import LARGEST_DIMENSION
from gemmbench.model.product import FULL_ALIGNMENT, OPERATORS, Product, Tensor, Value

_SCALES_V2 = "scale_a recipe_a swizzle_a scale_b recipe_b swizzle_b"
# Of each default overload, in order. The in-place forms share them.
_PARAMETERS = {
    "mm": "self mat2",
    "bmm": "self mat2",
    "mv": "self vec",
    "dot": "self tensor",
    "vdot": "self other",
    "addmm": "self mat1 mat2 beta alpha",
    "_addmm_activation": "self mat1 mat2 beta alpha use_gelu",
    "baddbmm": "self batch1 batch2 beta alpha",
    "addbmm": "self batch1 batch2 beta alpha",
    "addmv": "self mat vec beta alpha",
    "_int_mm": "self mat2",
    "_scaled_mm": "self mat2 scale_a scale_b bias scale_result out_dtype use_fast_accum",
    "_scaled_mm_v2": f"self mat2 {_SCALES_V2} bias out_dtype contraction_dim use_fast_accum",
    "_grouped_mm": "self mat2 offs bias out_dtype",
    "_scaled_grouped_mm": (
        "self mat2 scale_a scale_b offs bias scale_result out_dtype use_fast_accum"
    ),
    "_scaled_grouped_mm_v2": (
        f"self mat2 {_SCALES_V2} offs bias out_dtype contraction_dim use_fast_accum"
    ),
    "_weight_int4pack_mm": "self mat2 qGroupSize qScaleAndZeros",
    "_weight_int4pack_mm_for_cpu": "self mat2 qGroupSize qScaleAndZeros",
    "_weight_int8pack_mm": "self mat2 scales",
}
WITH_DTYPE_OVERLOADS = ("mm", "bmm", "addmm", "baddbmm")
# The arguments that are not tensors.
OPTION_TYPES: dict[str, type | tuple[type, ...]] = {
    "beta": (int, float),
    "alpha": (int, float),
    "use_gelu": bool,
    "use_fast_accum": bool,
    "qGroupSize": int,
    "out_dtype": str,
    "recipe_a": tuple,
    "recipe_b": tuple,
    "swizzle_a": tuple,
    "swizzle_b": tuple,
    "contraction_dim": tuple,
}
DEFAULTS: dict[str, Value] = {
    "beta": 1,
    "alpha": 1,
    "use_gelu": False,
    "use_fast_accum": False,
    "out_dtype": None,
    "contraction_dim": (),
    "bias": None,
    "scale_result": None,
    "offs": None,
}
# torch's name for a dtype, with its name in C++ and its number, which are what a trace holds.
DTYPES = {
    "uint8": ("unsigned char", 0),
    "int8": ("signed char", 1),
    "int16": ("short int", 2),
    "int32": ("int", 3),
    "int64": ("long int", 4),
    "float16": ("c10::Half", 5),
    "float32": ("float", 6),
    "float64": ("double", 7),
    "complex32": ("c10::complex<c10::Half>", 8),
    "complex64": ("c10::complex<float>", 9),
    "complex128": ("c10::complex<double>", 10),
    "bool": ("bool", 11),
    "bfloat16": ("c10::BFloat16", 15),
    "float8_e5m2": ("c10::Float8_e5m2", 23),
    "float8_e4m3fn": ("c10::Float8_e4m3fn", 24),
    "float8_e5m2fnuz": ("c10::Float8_e5m2fnuz", 25),
    "float8_e4m3fnuz": ("c10::Float8_e4m3fnuz", 26),
    "float8_e8m0fnu": ("c10::Float8_e8m0fnu", 44),
    "float4_e2m1fn_x2": ("c10::Float4_e2m1fn_x2", 45),
}
_MOST_ELEMENTS = 2**40  # that a tensor may span: more than any device holds
MOST_GROUPS = 2**16


def parameters(operator: str, overload: str) -> list[str]:
    names = _PARAMETERS[operator.removesuffix("_")].split()
    if overload.startswith("dtype"):
        names.insert(3 if "beta" in names else 2, "out_dtype")
    return [*names, "out"] if overload.endswith("out") else names


def why_invalid(product: Product) -> str | None:
    """Why no program could have run this product, as the end of a sentence about it."""
    if product.operator not in OPERATORS:
        return f"names {product.operator[:40]!r}, which is not one of ATen's products"
    if not _has_overload(product):
        return f"names the overload {product.overload!r}, which {product.operator} lacks"
    for reason in (_why_bad_arguments(product), *map(_why_bad_tensor, product.tensors)):
        if reason:
            return reason
    return _why_bad_sizes(product) or _why_bad_groups(product)


def _has_overload(product: Product) -> bool:
    if product.overload.startswith("dtype"):
        return product.operator in WITH_DTYPE_OVERLOADS
    lacks_out = product.operator.endswith("_") or product.is_grouped or "pack" in product.operator
    return product.overload == "default" or not lacks_out


def _why_bad_arguments(product: Product) -> str | None:
    names = parameters(product.operator, product.overload)
    for tensor in product.tensors:
        if tensor.name not in names or tensor.name in OPTION_TYPES:
            return f"has a tensor named {tensor.name[:40]!r}, which {product.operator} lacks"
    for name, value in product.options:
        if name not in names or name not in OPTION_TYPES:
            return f"has an option named {name[:40]!r}, which {product.operator} lacks"
        # An integer must fit in 64 bits. NaN fails this test too.
        too_large = isinstance(value, int | float) and not abs(value) < 2**63
        unknown = isinstance(value, str) and value not in DTYPES
        if too_large or unknown or not isinstance(value, OPTION_TYPES[name]):
            return f"has {value!r:.40} for {name}"
    given = {tensor.name for tensor in product.tensors} | dict(product.options).keys()
    missing = [name for name in names if name not in given and name not in DEFAULTS]
    return f"lacks its argument {missing[0]!r}" if missing else None


def _why_bad_tensor(tensor: Tensor) -> str | None:
    if tensor.dtype not in DTYPES:
        return f"has the unknown dtype {tensor.dtype[:40]!r}"
    if not all(1 <= size <= LARGEST_DIMENSION for size in tensor.sizes):
        return f"has a size in {tensor.name!r} that is not from 1 to {LARGEST_DIMENSION}"
    if len(tensor.sizes) != len(tensor.strides) or not all(
        0 <= stride * size <= _MOST_ELEMENTS
        for size, stride in zip(tensor.sizes, tensor.strides, strict=True)
    ):
        return f"has strides in {tensor.name!r} that do not fit its sizes"
    if tensor.alignment < 1 or FULL_ALIGNMENT % tensor.alignment:
        return f"has an alignment that is not a power of two up to {FULL_ALIGNMENT}"
    return None


def _why_bad_sizes(product: Product) -> str | None:
    a, b, operator = product.a.sizes, product.b.sizes, product.operator
    if "int4pack" in operator:
        scales = product.tensor("qScaleAndZeros")
        fits = len(a) == 2 and scales is not None and len(scales.sizes) == 3
    elif "int8pack" in operator:
        fits = len(a) == len(b) == 2 and a[1] == b[1]
    elif "dot" in operator:
        fits = len(a) == 1 and a == b
    elif "mv" in operator:
        fits = len(a) == 2 and a[1:] == b
    else:
        ranks = (2, 3) if product.is_grouped else (3,) if "bmm" in operator else (2,)
        same_batch = len(a) + len(b) < 6 or a[0] == b[0]
        fits = len(a) in ranks and len(b) in ranks and a[-1] == b[-2] and same_batch
    if not fits:
        return f"cannot multiply sizes {list(a[:5])} by {list(b[:5])}"
    if OPERATORS[operator].bias == "self" and (added := product.tensor("self")):
        m, n, _ = product.mnk
        whole = (m,) if "mv" in operator else (a[0], m, n) if "baddbmm" in operator else (m, n)
        pairs = zip(reversed(added.sizes), reversed(whole), strict=False)
        if len(added.sizes) > len(whole) or any(size not in (1, to) for size, to in pairs):
            return f"cannot add sizes {list(added.sizes[:5])} to {list(whole)}"
    return None


def _why_bad_groups(product: Product) -> str | None:
    sizes, offsets = product.group_sizes, product.tensor("offs")
    stacks = [tensor.sizes[0] for tensor in (product.a, product.b) if len(tensor.sizes) == 3]
    if not product.is_grouped or len(stacks) == 2:
        return "has group sizes, which it cannot take" if sizes or offsets else None
    if offsets is None or {offsets.sizes, *((count,) for count in stacks)} != {(len(sizes),)}:
        return "has not one size for each group"
    if min(sizes) < 0 or not 0 < sum(sizes) <= product.divided_size:
        return f"has group sizes that do not fit in {product.divided_size}"
    return None
