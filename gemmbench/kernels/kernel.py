"""`@gemmbench.kernel`, which users' kernels and the built-in ones share."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from gemmbench.formats.numbers import FORMATS, FP8, PRECISIONS
from gemmbench.model.measurement import Tile
from gemmbench.model.problem import parse_problems
from gemmbench.model.spec import Spec
from gemmbench.stacks import lines
from gemmbench.stacks.builds import Build, Target
from gemmbench.support.errors import UsageError, suggest

Function = Callable[..., Any]


@dataclass(frozen=True)
class Kernel:
    spec: Spec
    function: Function
    prepare: Function | None = None
    inputs: Function | None = None
    reference: Function | None = None
    # The rest is for built-in kernels.
    build: Callable[[Target, Tile], Build] | None = None  # what nvcc can make ahead of time
    compiles_when_called: bool = False
    preload: Callable[[], None] | None = None  # slow set-up that launches nothing

    def __post_init__(self) -> None:
        for name in ("__name__", "__doc__"):  # so that it still passes for the user's function
            object.__setattr__(self, name, getattr(self.function, name, None))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)

    @cached_property
    def takes_out(self) -> bool:
        try:
            return "out" in inspect.signature(self.function).parameters
        except (TypeError, ValueError):  # a compiled extension may have no signature
            return False

    def prepared(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        if self.prepare is None:
            return tuple(operands)
        arguments = self.prepare(*operands)
        if not isinstance(arguments, tuple | list):
            raise TypeError("prepare must return the kernel's arguments as a tuple")
        return tuple(arguments)

    def run(self, arguments: Sequence[Any], out: Any) -> Any:
        if not self.takes_out:
            return self.function(*arguments)
        result = self.function(*arguments, out=out)
        return out if result is None else result

    def declaring(self, **changes: Any) -> "Kernel":
        return replace(self, spec=replace(self.spec, **changes))


# Every kernel made so far. Loading a file reads off what it added.
registered: list[Kernel] = []


def kernel(
    dtype: Any = "float32",
    *,
    precision: str | None = None,
    out_dtype: Any = None,
    name: str | None = None,
    b_layout: str = "row",
    weights: str | None = None,
    scale_dtype: Any = None,
    zeros: bool = True,
    group: int = 128,
    scaling: str | None = None,
    fast_accumulation: bool = False,
    prepare: Function | None = None,
    inputs: Function | None = None,
    reference: Function | None = None,
    align: int | Sequence[int] = 1,
    contiguous: bool = False,
    deterministic: bool = True,
    special_values: bool = True,
    devices: str | Sequence[str] = ("cpu", "cuda"),
    uses: str | Sequence[str] = (),
    shapes: str | Sequence[str] = (),
) -> Callable[[Function], Kernel]:
    """Registers a function as a kernel. docs/kernels.md describes each argument."""
    if callable(dtype):
        raise UsageError('@gemmbench.kernel needs its brackets: @gemmbench.kernel(dtype="float32")')
    dtype = _one_of("dtype", dtype, FORMATS)
    precision = _one_of("precision", precision or dtype, PRECISIONS)
    if precision != dtype and dtype != "float32":
        raise UsageError(f"precision={precision!r} is for float32 inputs, and these are {dtype}.")
    if (scaling or fast_accumulation) and dtype != FP8:
        raise UsageError(f"scaling and fast_accumulation are for dtype={FP8!r}.")
    if inputs and not reference:
        raise UsageError("A kernel with its own inputs needs its own reference too.")
    if type(group) is not int or group < 1:
        raise UsageError(f"group must be a positive whole number, not {group!r}.")
    for label, step in {"prepare": prepare, "inputs": inputs, "reference": reference}.items():
        if step is not None and not callable(step):
            raise UsageError(f"{label} must be a function, not {step!r}.")
    m, n, k = _multiples(align)
    scaled = dtype == FP8 and not weights
    outputs = [format_name for format_name in FORMATS if format_name != FP8]
    spec = Spec(
        name="",
        dtype=dtype,
        out_dtype=_one_of("out_dtype", out_dtype or dtype.replace(FP8, "bfloat16"), outputs),
        precision=precision,
        fast_accumulation=bool(fast_accumulation),
        scaling=_one_of("scaling", scaling or "tensor", ("tensor", "row")) if scaled else "",
        weights=_one_of("weights", weights, ("int4",)) if weights else "",
        scale_dtype=_one_of("scale_dtype", scale_dtype or dtype, FORMATS) if weights else "",
        zeros=bool(zeros),
        group=group,
        b_layout=_one_of("b_layout", b_layout, ("row", "column")),
        align=(m, n, math.lcm(k, group) if weights else k),
        contiguous=bool(contiguous),
        deterministic=bool(deterministic),
        special_values=bool(special_values),
        devices=tuple(_one_of("devices", item, ("cpu", "cuda")) for item in _listed(devices)),
        uses=tuple(_one_of("uses", item, lines.names()) for item in _listed(uses)),
        shapes=tuple(map(str, parse_problems(*_listed(shapes)))),
        own_reference=reference is not None,
    )

    def register(function: Function) -> Kernel:
        title = name or getattr(function, "__name__", None)
        if not isinstance(title, str) or not title.isprintable():
            raise UsageError(f"{function!r} needs a printable name=.")
        made = Kernel(replace(spec, name=title), function, prepare, inputs, reference)
        registered.append(made)
        return made

    return register


def _one_of(label: str, value: Any, choices: Sequence[str] | dict[str, Any]) -> str:
    text = str(value).removeprefix("torch.")
    if text not in choices:
        raise UsageError(
            f"{label}={text!r} is not one of {', '.join(choices)}.{suggest(text, choices)}"
        )
    return text


def _listed(value: str | Sequence[str]) -> Sequence[str]:
    return (value,) if isinstance(value, str) else value


def _multiples(align: Any) -> Sequence[int]:
    multiples = align if isinstance(align, tuple | list) else (align,) * 3
    if len(multiples) != 3 or not all(type(step) is int and step > 0 for step in multiples):
        raise UsageError(f"align is a positive whole number, or one each for M, N and K: {align!r}")
    return multiples
