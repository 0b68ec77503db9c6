"""Finding CUTLASS's headers and its Python interface, without importing that."""

import contextlib
import functools
import importlib.machinery
import importlib.util
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

_DEEPEST = 4  # folders down, which reaches a copy such as src/pkg/third_party/cutlass
# In the headers of a tag, this file holds its release: a tag's own version.h can lag behind.
RELEASE_FILE = ".gemmbench-release"
_set_aside: dict[str, ModuleType] = {}  # the Python interface's, while CuTe DSL has their names


def cutlass_root() -> Path | None:
    """The folder that holds include/: CUTLASS_DIR, or the installed wheel's."""
    if chosen := os.environ.get("CUTLASS_DIR"):
        root = Path(chosen).resolve()
    else:
        package = importlib.machinery.PathFinder.find_spec("cutlass_library")
        if package is None or package.origin is None:
            return None
        root = Path(package.origin).with_name("source")
    return root if (root / "include/cutlass/cutlass.h").is_file() else None


def python_interface() -> Path | None:
    """The folder of the Python interface that came in one wheel with those headers."""
    root = cutlass_root()
    folders = (root.parent.parent / name for name in ("cutlass_cppgen", "cutlass") if root)
    return next((folder for folder in folders if (folder / "op/gemm.py").exists()), None)


@contextlib.contextmanager
def owning_its_name(package: Path) -> Iterator[None]:
    """Round each use of the Python interface. Before 4.0 it is `cutlass`, as CuTe DSL is."""
    holder = importlib.util.find_spec(package.name)
    if holder is None or Path(holder.origin or "").resolve().parent == package.resolve():
        yield
        return

    def take_out() -> dict[str, ModuleType]:
        names = [name for name in sys.modules if name.partition(".")[0] == package.name]
        return {name: sys.modules.pop(name) for name in names}

    others = take_out()
    sys.modules.update(_set_aside)
    sys.path.insert(0, str(package.parent))
    try:
        yield
    finally:
        sys.path.remove(str(package.parent))
        _set_aside.update(take_out())
        sys.modules.update(others)


@functools.cache
def headers_under(folder: Path) -> Path | None:
    """The nearest folder at or below this one that holds CUTLASS's include/."""
    level = [folder]
    for _ in range(_DEEPEST + 1):
        for root in level:
            if (root / "include/cutlass/cutlass.h").is_file():
                return root.resolve()
        below = (
            child for root in level if os.access(root, os.R_OK) for child in root.glob("[!.]*")
        )
        level = sorted(c for c in below if c.is_dir() and not (c / "pyvenv.cfg").exists())
    return None


def header_text(root: Path, header: str) -> str:
    path = root / "include/cutlass" / header
    return path.read_text(errors="replace") if path.is_file() else ""


def cutlass_version(root: Path) -> str:
    if (root / RELEASE_FILE).exists():
        return (root / RELEASE_FILE).read_text(encoding="utf-8").strip()
    numbers = re.findall(
        r"#define CUTLASS_(?:MAJOR|MINOR|PATCH) (\d+)", header_text(root, "version.h")
    )
    return ".".join(numbers) or "unknown"
