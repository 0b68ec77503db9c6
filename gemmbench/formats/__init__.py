"""How operands are stored. Each module here that has a FORMAT adds one."""

import functools
from collections.abc import Mapping
from typing import Any

from gemmbench.formats.base.format import Format
from gemmbench.formats.base.numbers import INT32, Integer, Number
from gemmbench.model.spec import Spec
from gemmbench.support.declarations import exported, keywords_of, one_of, taken_by


@functools.cache
def kinds() -> list[type[Format]]:
    return exported(__name__, "FORMAT")


def numbers() -> dict[str, Number]:
    """By what `dtype=` can name, the type of A's elements."""
    return {name: kind.a for name, kind in _chosen_by("dtype").items()}


def floats() -> dict[str, Number]:
    """Those that are floating-point types of torch's."""
    own = {name: number for name, number in numbers().items() if name == number.name}
    return {name: number for name, number in own.items() if not isinstance(number, Integer)}


def number(name: str) -> Number:
    return INT32 if name == INT32.name else numbers()[name]


def outputs() -> list[str]:
    """The types that any kernel may return."""
    return [name for name, kind in _chosen_by("dtype").items() if kind.can_be_output]


def declare(dtype: object, options: Mapping[str, Any]) -> Format:
    """The format that a kernel's declarations choose. It takes the options that are its own."""
    declared = None
    for kind in _chosen(dtype, options):
        declared = kind(*filter(None, [declared]), **taken_by(kind, options))
    assert declared is not None
    return declared


def keywords(dtype: object, options: Mapping[str, Any]) -> set[str]:
    """The options that `declare` takes."""
    return {"weights"}.union(*map(keywords_of, _chosen(dtype, options)))


@functools.cache
def of(spec: Spec) -> Format:
    return declare(spec.dtype, {"precision": spec.precision, **dict(spec.options)})


def allows(spec: Spec, **options: object) -> bool:
    """Whether the kernel could be declared with these too, so that advice may name them."""
    return options.keys() <= keywords(spec.dtype, dict(spec.options))


def _chosen(dtype: object, options: Mapping[str, Any]) -> list[type[Format]]:
    """The activations' format, and then the weights' if they have their own."""
    names = {"dtype": dtype} | ({"weights": options["weights"]} if options.get("weights") else {})
    return [_chosen_by(key)[one_of(key, name, _chosen_by(key))] for key, name in names.items()]


def _chosen_by(keyword: str) -> dict[str, type[Format]]:
    return {kind.name: kind for kind in kinds() if kind.keyword == keyword}
