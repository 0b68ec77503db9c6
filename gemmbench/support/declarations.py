"""Finding the modules that each add one thing to a package, and checking declarations of them."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable, Collection, Mapping
from typing import Any

from gemmbench.support.errors import UsageError, suggest


def exported(package: str, attribute: str) -> list[Any]:
    """What the package's own modules hold under this name."""
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    modules = (importlib.import_module(f"{package}.{m.name}") for m in found if not m.ispkg)
    return [getattr(module, attribute) for module in modules if hasattr(module, attribute)]


def keywords_of(make: Callable[..., object]) -> set[str]:
    parameters = inspect.signature(make).parameters.values()
    return {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}


def taken_by(make: Callable[..., object], options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in keywords_of(make) & options.keys()}


def one_of(label: str, value: object, choices: Collection[str]) -> str:
    text = str(value).removeprefix("torch.")
    if text not in choices:
        raise UsageError(
            f"{label}={text!r} is not one of {', '.join(choices)}.{suggest(text, choices)}"
        )
    return text
