"""Which shared libraries this process has really loaded."""

import contextlib
import ctypes
import os
from pathlib import Path


def loaded_binaries() -> set[Path]:
    return {path for _, path in _executable_ranges()}


def already_loaded(name: str | Path) -> ctypes.CDLL | None:
    """The library that this path or soname stands for here. Nothing is loaded by asking."""
    try:
        return ctypes.CDLL(str(name), mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def file_of(library: ctypes.CDLL | None, function: str) -> Path | None:
    """The file that holds a function which this library, or one that it needs, exports."""
    if not hasattr(library, function):
        return None
    address = ctypes.cast(getattr(library, function), ctypes.c_void_p).value
    return next((path for addresses, path in _executable_ranges() if address in addresses), None)


def _executable_ranges() -> list[tuple[range, Path]]:
    with contextlib.suppress(OSError):
        text = os.fsdecode(Path("/proc/self/maps").read_bytes())
        return [
            (range(*(int(end, 16) for end in row[0].split("-"))), Path(row[5]))
            for row in (line.split(maxsplit=5) for line in text.splitlines())
            if len(row) == 6 and "x" in row[1] and "/" in row[5]
        ]
    return []
