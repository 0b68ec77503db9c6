"""The files that a worker has read. While they stay the same, so does what its probes found."""

import os
import stat
import sys
from pathlib import Path
from typing import Any

from gemmbench.stacks.builds import local_files
from gemmbench.stacks.sources import module_files
from gemmbench.worker import usage

_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_COMPILED_SOURCES = (".c", ".cc", ".cpp", ".cu")
_MISSING = "missing"
_states: dict[str, str] = {}


def begin() -> None:
    sys.addaudithook(_note_open)


def so_far() -> dict[str, str]:
    """Modules, libraries and data, each with its state when it was first seen here."""
    for path in (*module_files().values(), *map(str, usage.loaded_binaries())):
        _note(path)
    for path in list(_states):
        if path.endswith(_COMPILED_SOURCES) and state_of(path) != _MISSING:
            for included in local_files(Path(path)):
                _note(str(included))
    # One that has gone since was a temporary file. One that was never there could yet be made.
    return {
        path: was
        for path, was in list(_states.items())
        if was == _MISSING or state_of(path) != _MISSING
    }


def state_of(path: str) -> str:
    """Any write changes it, since no program can set a file's change time back."""
    try:
        status = os.stat(path)  # noqa: PTH116  (thousands of them)
    except (OSError, ValueError):
        return _MISSING
    return f"{status.st_size} {status.st_ctime_ns}" if stat.S_ISREG(status.st_mode) else "no file"


def _note(path: str) -> None:
    # Python's own bytecode comes and goes, and its source stands for it.
    if not (path in _states or path.startswith(_NOT_FILES) or path.endswith(".pyc")):
        _states[path] = state_of(path)


def _note_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        path, _, flags = arguments
        if not (isinstance(path, int) or flags & (os.O_WRONLY | os.O_CREAT)):
            _note(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100
