"""The files that a worker has read. While they stay the same, so does what its probes found."""

import os
import sys
from pathlib import Path
from typing import Any

from gemmbench.stacks.builds import local_files
from gemmbench.worker import usage

_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_COMPILED_SOURCES = (".c", ".cc", ".cpp", ".cu")
_opened: set[str] = set()
_states: dict[str, str] = {}


def begin() -> None:
    sys.addaudithook(_note)


def so_far() -> dict[str, str]:
    """Modules, libraries and data, each with its state when it was first seen here."""
    modules = (getattr(m, "__dict__", {}).get("__file__") for m in list(sys.modules.values()))
    paths = {*_opened, *map(str, usage.loaded_binaries())}
    paths |= {path for path in modules if isinstance(path, str)}
    for path in paths - _states.keys():
        # Python's own bytecode comes and goes, and its source stands for it.
        if os.path.isfile(path) and not (path.startswith(_NOT_FILES) or path.endswith(".pyc")):  # noqa: PTH113
            included = local_files(Path(path)) if path.endswith(_COMPILED_SOURCES) else ()
            _states.update({name: state_of(name) for name in (path, *map(str, included))})
    return dict(_states)


def state_of(path: str) -> str:
    """Any write changes it, since no program can set a file's change time back."""
    try:
        status = os.stat(path)  # noqa: PTH116  (thousands of them)
    except OSError:
        return "missing"
    return f"{status.st_size} {status.st_ctime_ns}"


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int) and not arguments[2] & os.O_WRONLY:
        _opened.add(os.path.abspath(os.fsdecode(arguments[0])))  # noqa: PTH100
