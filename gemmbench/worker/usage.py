"""What one call of a kernel really touches. One that never reaches a library cannot test it."""

import contextlib
import functools
import mmap
import os
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any

from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.sources import sources_built

_BEGAN = time.time()
_MARKS = {"triton": ("/triton/", "/torch/_inductor/"), "numpy": ("/numpy/",)}
_CUTLASS_PACKAGES = ("/cutlass/", "/cutlass_cppgen/")
_OURS = str(Path(__file__).parents[1])


@dataclass
class Usage:
    files: set[str] = field(default_factory=set)
    tuned: dict[str, str] = field(default_factory=dict)  # each autotuner's choice

    def libraries(self, launches: list[dict[str, Any]], paths: list[str]) -> list[str]:
        """`paths` are the stack's own folders, of which those in use are named too."""
        theirs = [file for file in self.files if not file.startswith(_OURS)]
        used = {name for name, marks in _MARKS.items() if _any_has(theirs, marks)} | {"torch"}
        binaries = _loaded_binaries()
        rebuilt = [binary for binary in binaries if _built_against_cutlass(binary)]
        if _any_has(theirs, _CUTLASS_PACKAGES) or any(_launches(b, launches) for b in rebuilt):
            used.add("cutlass")
        # A constant is read on import and leaves no trace in a call, so here loading counts.
        modules = (getattr(m, "__dict__", {}).get("__file__") for m in list(sys.modules.values()))
        loaded = [*filter(None, modules), *map(str, binaries), *map(str, sources_built)]
        return sorted(used | {p for p in paths if any(str(f).startswith(p + "/") for f in loaded)})


@contextlib.contextmanager
def watched() -> Iterator[Usage]:
    usage = Usage()

    def note(frame: FrameType, event: str, argument: Any) -> None:
        code = frame.f_code
        if event == "call":
            usage.files.add(code.co_filename)
        elif event == "c_call" and "numpy" in argument.__name__:  # Tensor.numpy, from_numpy
            usage.files.add("/numpy/")
        elif event == "return" and code.co_name == "run" and "autotuner" in code.co_filename:
            tuner = frame.f_locals.get("self")
            if config := getattr(tuner, "best_config", None):
                name = getattr(getattr(tuner, "base_fn", None), "__name__", "a kernel")
                usage.tuned[name] = str(config)

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        yield usage
    finally:
        sys.setprofile(earlier)


def _any_has(files: list[str], marks: tuple[str, ...]) -> bool:
    """Only within a package: a user's own folder may be named triton or cutlass too."""
    homes = [
        f"{Path(file).parents[1]}{mark}"
        for mark in marks
        if (file := getattr(sys.modules.get(mark.split("/")[1]), "__file__", None))
    ]
    return any(file.startswith(tuple(homes)) or file in marks for file in files)


def _loaded_binaries() -> set[Path]:
    with contextlib.suppress(OSError):
        rows = (row.split(maxsplit=5) for row in Path("/proc/self/maps").read_text().splitlines())
        return {Path(row[5]) for row in rows if len(row) == 6 and "x" in row[1] and "/" in row[5]}
    return set()


@functools.cache  # asked of every loaded binary, for every case
def _built_against_cutlass(binary: Path) -> bool:
    if binary.is_relative_to(cache_dir("builds")):
        headers = binary.with_suffix(".headers")
        return headers.exists() and "include/cut" in headers.read_text()
    if binary.is_relative_to(cache_dir("triton")):
        return False
    # Another build system's: kept in a folder of this stack's own, or made since the worker began.
    homes = (os.environ.get(name) for name in ("TORCH_EXTENSIONS_DIR", "GEMMBENCH_BUILT"))
    if any(home and binary.is_relative_to(home) for home in homes):
        return True
    return not binary.exists() or binary.stat().st_mtime > _BEGAN


def _launches(binary: Path, launches: list[dict[str, Any]]) -> bool:
    """Whether it holds a kernel that was launched. Where that cannot be told, loading counts."""
    if not launches or not binary.exists():
        return True
    with binary.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        return any(data.find(launch["name"].encode()) >= 0 for launch in launches)
