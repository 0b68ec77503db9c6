"""`@gemmbench.kernel`, which users' kernels and the built-in ones share."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from gemmbench import formats, ops
from gemmbench.formats.base.format import Format
from gemmbench.model.measurement import Tile
from gemmbench.model.problem import parse_problems
from gemmbench.model.spec import Option, Spec
from gemmbench.ops.base.operation import Operation
from gemmbench.stacks import lines
from gemmbench.stacks.builds import Build, Target
from gemmbench.support.declarations import keywords_of, one_of, taken_by
from gemmbench.support.errors import UsageError, suggest

Function = Callable[..., Any]
# Any kernel may give these, and they mean nothing to a format that does not take them. All but
# those that are None here still go into its fingerprint, when they differ from this value.
_IDLE: dict[str, Option | None] = {"zeros": True, "group": 128, "scale_dtype": None}


@dataclass(frozen=True)
class Kernel:
    spec: Spec
    function: Function
    prepare: Function | None = None
    finish: Function | None = None
    control: Function | None = None
    configs: tuple[Mapping[str, Any], ...] = ()
    # What its operation was declared with, functions included.
    options: Mapping[str, Any] = field(default_factory=dict)
    # The rest is for built-in kernels.
    build: Callable[[Target, Tile], Build] | None = None  # what nvcc can make ahead of time
    compiles_when_called: bool = False
    preload: Callable[[], None] | None = None  # slow set-up that launches nothing

    def __post_init__(self) -> None:
        for name in ("__name__", "__doc__"):  # so that it still passes for the user's function
            object.__setattr__(self, name, getattr(self.function, name, None))

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **self.keywords | keywords)

    @cached_property
    def operation(self) -> Operation:
        kind, output = ops.chosen(self.options), formats.number(self.spec.out_dtype)
        operation = kind(formats.of(self.spec), output, **taken_by(kind, self.options))
        operation.row_step = self.spec.align[0]
        return operation

    @cached_property
    def keywords(self) -> dict[str, Any]:
        """Of the configuration that is timed."""
        return dict(self.configs[0]) if self.configs else {}

    @cached_property
    def parameters(self) -> list[str]:
        return _parameters(self.function)

    def takes_out(self, arguments: Sequence[Any]) -> bool:
        """Not if one of its own inputs fills `out`, as when it adds to that in place."""
        return "out" in self.parameters and "out" not in self._positional[: len(arguments)]

    def prepared(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        if self.prepare is None:
            return tuple(operands)
        arguments = self.prepare(*operands)
        if not isinstance(arguments, tuple | list):
            raise TypeError("prepare must return the kernel's arguments as a tuple")
        return tuple(arguments)

    def run(self, arguments: Sequence[Any], out: Any) -> Any:
        """The part that is timed. `out` is None for a kernel that takes none."""
        if out is None:
            return self.function(*arguments, **self.keywords)
        result = self.function(*arguments, out=out, **self.keywords)
        return out if result is None or self.options.get("accumulate") else result

    def finished(self, result: Any, operands: Sequence[Any]) -> Any:
        """`finish` gets the result, and then the operands if it takes more."""
        if self.finish is None:
            return result
        wanted = _parameters(self.finish, required=True)
        count = len(operands) if "*" in wanted else max(len(wanted) - 1, 0)
        return self.finish(result, *operands[:count])

    def declaring(self, **changes: Any) -> "Kernel":
        return replace(self, spec=replace(self.spec, **changes))

    @cached_property
    def _positional(self) -> list[str]:
        names = _parameters(self.function, positional=True)
        return names[: names.index("*")] if "*" in names else names


# Every kernel made so far. Loading a file reads off what it added.
registered: list[Kernel] = []


def kernel(
    dtype: Any = "float32",
    *,
    out_dtype: Any = None,
    name: str | None = None,
    a_layout: str = "row",
    b_layout: str = "row",
    prepare: Function | None = None,
    finish: Function | None = None,
    control: Function | None = None,
    configs: Sequence[Mapping[str, Any]] = (),
    align: int | Sequence[int] = 1,
    contiguous: bool = False,
    strided_out: bool = False,
    strided_scales: bool = False,
    reuses_output: bool = False,
    deterministic: bool = True,
    special_values: bool = True,
    devices: str | Sequence[str] = ("cpu", "cuda"),
    uses: str | Sequence[str] = (),
    shapes: str | Sequence[str] = (),
    **options: Any,
) -> Callable[[Function], Kernel]:
    """Registers a function as a kernel. docs/kernels.md describes each argument.

    `options` are those of its format, such as precision, scaling or weights, and of its operation,
    such as op, bias or reference.
    """
    if callable(dtype):
        raise UsageError('@gemmbench.kernel needs its brackets: @gemmbench.kernel(dtype="float32")')
    dtype = one_of("dtype", dtype, formats.numbers())
    options = {key: value for key, value in options.items() if value is not None}
    steps = {"prepare": prepare, "finish": finish, "control": control}
    steps |= {label: options.get(label) for label in ("inputs", "reference", "flops")}
    for label, step in steps.items():
        if step is not None and not callable(step):
            raise UsageError(f"{label} must be a function, not {step!r}.")
    if isinstance(configs, Mapping) or not all(isinstance(c, Mapping) for c in configs):
        raise UsageError(f"configs is a list of dicts of keyword arguments, not {configs!r}.")
    stored, kind = formats.declare(dtype, options), ops.chosen(options)
    outputs = dict.fromkeys([*formats.outputs(), stored.output.name])
    output = formats.number(one_of("out_dtype", out_dtype or stored.output.name, outputs))
    operation = kind(stored, output, **taken_by(kind, options))
    taken = formats.keywords(dtype, options) | keywords_of(kind) | {"op"}
    if operation.opaque or options.get("reference") or options.get("inputs"):
        _require_one_definition(options)
    idle = _idle({key: value for key, value in options.items() if key not in taken}, dtype, stored)
    # Without its name, an operation that declares nothing would share the plain product's inputs.
    named = {"op": kind.name} if kind is not ops.chosen(options | {"op": None}) else {}
    spec = Spec(
        name="",
        dtype=dtype,
        out_dtype=output.name,
        precision=stored.precision.name,
        options=tuple(sorted((idle | stored.declared | named | operation.declared).items())),
        leading_axis=kind.leading_axis,
        a_layout=one_of("a_layout", a_layout, ("row", "column")),
        b_layout=one_of("b_layout", b_layout, ("row", "column")),
        align=tuple(map(math.lcm, _multiples(align), stored.align)),
        contiguous=bool(contiguous),
        strided_out=bool(strided_out),
        strided_scales=bool(strided_scales),
        reuses_output=bool(reuses_output),
        deterministic=bool(deterministic),
        special_values=bool(special_values),
        devices=tuple(one_of("devices", item, ("cpu", "cuda")) for item in _listed(devices)),
        uses=tuple(map(lines.line_used, _listed(uses))),
        shapes=tuple(map(str, parse_problems(*_listed(shapes)))),
        claim=stored.claim,
    )
    for problem in spec.own_problems:
        if (problem.shape.count or problem.shape.skewed) and (
            reason := spec.why_not(problem.shape, spec.devices[0])
        ):
            raise UsageError(f"shapes= has {problem}, but this kernel {reason}.")

    def register(function: Function) -> Kernel:
        title = name or getattr(function, "__name__", None)
        if not isinstance(title, str) or not title.isprintable():
            raise UsageError(f"{function!r} needs a printable name=.")
        made = Kernel(
            replace(spec, name=title), function, prepare, finish, control, tuple(configs), options
        )
        if strided_out and "out" not in made.parameters:
            raise UsageError(f"strided_out is for a kernel that takes `out`, and {title} does not.")
        if operation.epilogue.accumulate and "out" not in made.parameters:
            raise UsageError(f"accumulate=True adds to `out`, and {title} has no such parameter.")
        registered.append(made)
        return made

    return register


def _require_one_definition(options: Mapping[str, Any]) -> None:
    asked = {key: options.get(key) for key in keywords_of(Operation) - {"fused"}}
    asked["op"] = options.get("op") not in (None, "custom")
    if keys := sorted(key for key, value in asked.items() if value):
        raise UsageError(
            f"{keys[0]}= and a reference of its own each say what the kernel computes. Keep one."
        )


def _idle(unused: Mapping[str, Any], dtype: str, stored: Format) -> dict[str, Option]:
    """Refuses an option that neither format nor operation takes, unless it asks for nothing."""
    owners: dict[str, list[str]] = {}
    for kind in formats.kinds():
        for keyword in keywords_of(kind):
            owners.setdefault(keyword, []).append(f"{kind.keyword}={kind.name!r}")
    for operation in ops.kinds():
        for keyword in keywords_of(operation):
            owners.setdefault(keyword, []).append(operation.chosen_by or f"op={operation.name!r}")
    for key, value in unused.items():
        if key not in owners:
            known = [*owners, *keywords_of(kernel), "weights", "op"]
            raise UsageError(f"@gemmbench.kernel takes no {key}=.{suggest(key, known)}")
        if key == "scale_dtype" and value == "e8m0":
            raise UsageError('scale_dtype="e8m0" is for the scales of FP8.')
        # A kernel with scales would be judged on others than those that it asked for.
        is_idle = key in _IDLE and (key == "zeros" or not stored.fixes_its_scales)
        if value and not is_idle and (key, value) != ("precision", dtype):
            raise UsageError(f"{key}= is for {' or '.join(owners[key])}, and not for this kernel.")
    kept = {key: usual for key, usual in _IDLE.items() if usual is not None}
    return {key: unused[key] for key, usual in kept.items() if unused.get(key, usual) != usual}


def _parameters(
    function: Function, *, positional: bool = False, required: bool = False
) -> list[str]:
    """Their names, with * for any number more."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a compiled extension may have no signature
        return []
    return [
        "*" if p.kind is p.VAR_POSITIONAL else p.name
        for p in parameters
        if not ((positional or required) and p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD))
        and not (required and p.default is not p.empty)
    ]


def _listed(value: str | Sequence[str]) -> Sequence[str]:
    return (value,) if isinstance(value, str) else value


def _multiples(align: Any) -> Sequence[int]:
    multiples = align if isinstance(align, tuple | list) else (align,) * 3
    if len(multiples) != 3 or not all(type(step) is int and step > 0 for step in multiples):
        raise UsageError(f"align is a positive whole number, or one each for M, N and K: {align!r}")
    return multiples
