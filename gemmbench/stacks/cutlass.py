"""Finding CUTLASS's headers, without importing its Python package."""

import importlib.machinery
import os
import re
from pathlib import Path


def cutlass_root(overlay: Path | None = None) -> Path | None:
    """The folder that holds include/: the overlay's, or CUTLASS_DIR, or the installed wheel's."""
    if overlay is None and (chosen := os.environ.get("CUTLASS_DIR")):
        root = Path(chosen).resolve()
    else:
        search = [str(overlay)] if overlay else None
        package = importlib.machinery.PathFinder.find_spec("cutlass_library", search)
        if package is None or package.origin is None:
            return None
        root = Path(package.origin).with_name("source")
    return root if (root / "include/cutlass/cutlass.h").is_file() else None


def header_text(root: Path, header: str) -> str:
    path = root / "include/cutlass" / header
    return path.read_text(errors="replace") if path.is_file() else ""


def cutlass_version(root: Path) -> str:
    numbers = re.findall(
        r"#define CUTLASS_(?:MAJOR|MINOR|PATCH) (\d+)", header_text(root, "version.h")
    )
    return ".".join(numbers) or "unknown"
