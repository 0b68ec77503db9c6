"""What one call of a kernel really touches. Each line says whether that includes its library."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from gemmbench.stacks.lines.line import CallTrace
from gemmbench.stacks.memory_map import loaded_binaries as loaded_binaries
from gemmbench.stacks.sources import module_files, sources_built
from gemmbench.worker import libraries

_MOST_ITEMS = 64  # a larger list or dict is data, and is not searched for functions
_TORCHS_OWN = ("aten::", "prims::", "profiler::")


@dataclass
class Usage:
    trace: CallTrace = field(default_factory=CallTrace)
    tuned: dict[str, str] = field(default_factory=dict)  # each autotuner's choice

    def libraries(self, launches: list[dict[str, Any]], paths: list[str]) -> list[str]:
        """`paths` are the stack's own folders, of which those in use are named too."""
        names = [launch["name"] for launch in launches]
        call = replace(self.trace, binaries=loaded_binaries(), launches=names)
        used = {line.name for line in libraries.lines_here() if line.touched_by(call)}
        # A constant is read on import and leaves no trace in a call, so here loading counts.
        loaded = [*module_files().values(), *map(str, call.binaries), *map(str, sources_built)]
        return sorted(used | {p for p in paths if any(str(f).startswith(p + "/") for f in loaded)})


@contextlib.contextmanager
def watched(earlier: Usage | None = None) -> Iterator[Usage]:
    """Adds to `earlier`, if that is given."""
    usage = earlier or Usage()
    searched: set[CodeType] = set()

    def note(frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if event == "call":
            usage.trace.files.add(code.co_filename)
        elif event == "c_call":
            usage.trace.builtins.add(argument.__name__)
            usage.trace.compiled.add(id(argument))
        elif event == "return":
            if code not in searched:
                searched.add(code)
                _note_values(usage.trace, _values_in(frame))
            if code.co_name in ("run", "compile", "__call__"):
                _note_dispatch(usage, code.co_filename, frame.f_locals.get("self"), argument)

    profiler = sys.getprofile()
    sys.setprofile(note)
    try:
        yield usage
    finally:
        sys.setprofile(profiler)


def _values_in(frame: FrameType) -> list[object]:
    """What a frame's variables hold, and what it names inside those, as in blas.sgemm."""
    names = frame.f_code.co_names
    values: list[Any] = [*frame.f_locals.values(), *map(frame.f_globals.get, names)]
    opened = set()
    for value in values:
        # By type, since isinstance would run a proxy's own code.
        if id(value) in opened or issubclass(kind := type(value), FunctionType | type):
            continue
        opened.add(id(value))
        if kind is functools.partial:
            values.append(value.func)
        elif kind in (list, tuple, dict):
            items = value.values() if kind is dict else value
            values += filter(callable, items if len(value) <= _MOST_ITEMS else ())
        else:
            with contextlib.suppress(AttributeError):
                values += map(object.__getattribute__(value, "__dict__").get, names)
    return values


def _note_values(trace: CallTrace, values: list[object]) -> None:
    for value in values:
        if not issubclass(kind := type(value), FunctionType | type | ModuleType):
            trace.kinds.update(str(base.__module__) for base in kind.__mro__)
            trace.compiled.update([id(value)] if callable(value) else [])


def _note_dispatch(usage: Usage, file: str, owner: Any, result: Any) -> None:
    """Through torch.ops and Triton, a call reaches a package with none of its Python running."""
    trace = usage.trace
    if file.endswith("torch/_ops.py"):
        known = getattr(owner, "__dict__", {})
        name = str(known.get("_qualified_op_name") or known.get("_name") or "aten::")
        if not name.startswith(_TORCHS_OWN):
            trace.operators.add(name.rpartition("::")[2].partition(".")[0])
    elif "autotuner" in file:
        usage.tuned |= _choice_of(owner)
    elif file.endswith(("triton/runtime/jit.py", "triton/compiler/compiler.py")):
        if source := getattr(getattr(owner, "fn", None), "__code__", None):
            trace.files.add(source.co_filename)
        if cubin := getattr(result, "asm", {}).get("cubin"):
            trace.cubins.add(cubin)
            trace.jitted.add(result.name)


def _choice_of(autotuner: Any) -> dict[str, str]:
    name = getattr(getattr(autotuner, "base_fn", None), "__name__", "a kernel")
    return {name: str(config)} if (config := getattr(autotuner, "best_config", None)) else {}
