"""What a worker has loaded, and what one call of a kernel really touches. The lines say both."""

import contextlib
import importlib
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from gemmbench.stacks import lines
from gemmbench.stacks.lines.line import CallTrace, Found
from gemmbench.stacks.sources import module_files, sources_built


def load_libraries(modules: Iterable[str], device: str) -> dict[str, Found]:
    """Imports those modules, and gives each line's library as this process has it, by line."""
    imported = {name: importlib.import_module(name) for name in modules}
    found = {
        line.name: line.found(device, imported.get(line.module or "")) for line in lines.every()
    }
    return {name: library for name, library in found.items() if library}


@dataclass
class Usage:
    trace: CallTrace = field(default_factory=CallTrace)
    tuned: dict[str, str] = field(default_factory=dict)  # each autotuner's choice

    def libraries(self, launches: list[dict[str, Any]], paths: list[str]) -> list[str]:
        """`paths` are the stack's own folders, of which those in use are named too."""
        names = [launch["name"] for launch in launches]
        call = replace(self.trace, binaries=loaded_binaries(), launches=names)
        used = {line.name for line in lines.every() if line.touched_by(call)}
        # A constant is read on import and leaves no trace in a call, so here loading counts.
        loaded = [*module_files().values(), *map(str, call.binaries), *map(str, sources_built)]
        return sorted(used | {p for p in paths if any(str(f).startswith(p + "/") for f in loaded)})


@contextlib.contextmanager
def watched() -> Iterator[Usage]:
    usage = Usage()
    searched: set[CodeType] = set()

    def note(frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if event == "call":
            usage.trace.files.add(code.co_filename)
        elif event == "c_call":
            usage.trace.builtins.add(argument.__name__)
        elif event == "return":
            if code not in searched:
                searched.add(code)
                usage.trace.compiled.update(map(id, _compiled_functions(frame)))
            if code.co_name == "run" and "autotuner" in code.co_filename:
                usage.tuned |= _choice_of(frame.f_locals.get("self"))

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        yield usage
    finally:
        sys.setprofile(earlier)


def _compiled_functions(frame: FrameType) -> list[object]:
    """Those that a frame's variables hold, or that it names in a module, as in blas.sgemm."""
    names = frame.f_code.co_names
    values = [*frame.f_locals.values(), *map(frame.f_globals.get, names)]
    opened = set()
    for value in values:
        # By type, since isinstance would run a proxy's own code.
        if issubclass(type(value), ModuleType) and id(value) not in opened:
            opened.add(id(value))
            values += map(vars(value).get, names)
    return [v for v in values if callable(v) and not issubclass(type(v), FunctionType | type)]


def _choice_of(autotuner: Any) -> dict[str, str]:
    name = getattr(getattr(autotuner, "base_fn", None), "__name__", "a kernel")
    return {name: str(config)} if (config := getattr(autotuner, "best_config", None)) else {}


def loaded_binaries() -> set[Path]:
    with contextlib.suppress(OSError):
        rows = (row.split(maxsplit=5) for row in Path("/proc/self/maps").read_text().splitlines())
        return {Path(row[5]) for row in rows if len(row) == 6 and "x" in row[1] and "/" in row[5]}
    return set()
