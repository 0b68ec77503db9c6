"""A product, from the inputs that the profiler recorded for one call."""

import json
import math
from dataclasses import replace
from typing import Any

from gemmbench.model.product import Overload, Product, Tensor, Value, even_groups
from gemmbench.workloads.signatures import (
    DEFAULTS,
    DTYPES,
    MOST_GROUPS,
    OPTION_TYPES,
    WITH_DTYPE_OVERLOADS,
    parameters,
    why_invalid,
)

_BY_CPP_NAME = {cpp: name for name, (cpp, _) in DTYPES.items()}
_BY_CPP_NAME |= {"long": "int64", "long long": "int64", "short": "int16"}  # as clang spells them
_BY_NUMBER = {number: name for name, (_, number) in DTYPES.items()}
# A trace has no dtypes for a list of scales, but ScalingType tells: 1×16 and 1×32 blocks.
_SCALE_DTYPES = {2: "float8_e4m3fn", 3: "float8_e8m0fnu"}


def input_sizes(inputs: dict[str, Any]) -> Any:
    return inputs.get("Input Dims", inputs.get("Input dims"))


def traced_product(operator: str, inputs: dict[str, Any]) -> Product | None:
    """None if it multiplied nothing. Raises ValueError if the inputs cannot be read."""
    try:
        product = _product(operator, inputs)
        if 0 in product.a.sizes or 0 in product.b.sizes:  # as for an expert that got no tokens
            return None
        if (offsets := product.tensor("offs")) and offsets.sizes[0] <= MOST_GROUPS:
            sizes = even_groups(product.divided_size, offsets.sizes[0])
            product = replace(product, group_sizes=sizes)
    except (TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError from error
    if reason := why_invalid(product):
        raise ValueError(reason)
    return product


def _product(operator: str, inputs: dict[str, Any]) -> Product:
    sizes = input_sizes(inputs)
    types = inputs.get("Input type") or ["float" if size else "" for size in sizes]
    strides = inputs.get("Input Strides") or [None] * len(sizes)
    texts = inputs.get("Concrete Inputs") or [""] * len(sizes)
    overload = _overload(operator, types)
    names = parameters(operator, overload)
    values = {
        name: _value(name, text)
        for name, text in zip(names, texts, strict=False)
        if name in OPTION_TYPES and text != ""
    }
    tensors = []
    for name, kind, size, stride in zip(names, types, sizes, strides, strict=False):
        if kind == "TensorList":
            recipes: Any = values[name.replace("scale", "recipe")]
            for recipe, one, its in zip(recipes, size, stride, strict=True):
                tensors.append(_tensor(name, _SCALE_DTYPES.get(recipe, "float32"), one, its))
        elif name not in OPTION_TYPES and (kind or name not in DEFAULTS):
            tensors.append(_tensor(name, _BY_CPP_NAME[kind or "float"], size, stride))
    if "qGroupSize" in names and "qGroupSize" not in values:
        values["qGroupSize"] = tensors[0].sizes[1] // tensors[2].sizes[0]
    options = tuple(pair for pair in values.items() if pair not in DEFAULTS.items())
    return Product(operator, tuple(tensors), options, overload)


def _overload(operator: str, types: list[str]) -> Overload:
    """A trace does not name it, but each has its own count and kinds of argument."""
    extra = len(types) - len(parameters(operator, "default"))
    if extra == 2 and operator in WITH_DTYPE_OVERLOADS:
        return "dtype_out"
    if extra == 1:
        return "out" if types[-1] in _BY_CPP_NAME else "dtype"
    return "default"


def _value(name: str, text: str) -> Value:
    if OPTION_TYPES[name] is tuple:
        return tuple(map(int, json.loads(text)))
    if name == "out_dtype":
        return _BY_NUMBER[int(text)]
    if text in ("True", "False"):
        return text == "True"
    return int(text) if str(text).lstrip("-").isdigit() else float(text)


def _tensor(name: str, dtype: str, sizes: list[int], strides: list[int] | None) -> Tensor:
    if not all(type(number) is int for number in (*sizes, *(strides or ()))) or len(sizes) > 8:
        raise ValueError
    if strides is None:
        strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    return Tensor(name, dtype, tuple(sizes), tuple(strides))
