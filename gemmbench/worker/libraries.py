"""Putting a stack's libraries in place in a worker, and naming those that it really loaded."""

import importlib
import site
import sys
from collections.abc import Iterable
from pathlib import Path

from gemmbench.stacks import blas, lines
from gemmbench.stacks.lines.line import Found, Line

_under_test: set[str] = {"numpy", "torch"}  # the judge itself imports these two


def put_in_place(paths: list[str], names: Iterable[str]) -> None:
    """Call it before torch is imported. `names` are the lines that the stack chose."""
    for path in reversed(paths):
        before = list(sys.path)
        sys.path.insert(0, path)
        # Python runs .pth files only in its own folders. Elsewhere, one may be a checkpoint.
        if any(Path(path).glob("*.dist-info")):
            site.addsitedir(path)
            added = [entry for entry in sys.path if entry not in before]
            sys.path[:] = dict.fromkeys([path, *added, *sys.path])
    _under_test.update(names)
    for line in lines.every():
        line.activate(under_test=line.name in _under_test)


def import_those_under_test() -> None:
    for line in lines_here():
        if line.module and line.name in _under_test:
            importlib.import_module(line.module)


def lines_here() -> list[Line]:
    return [*lines.every(), *map(lines.get, sorted(_under_test - set(lines.names())))]


def found(device: str) -> dict[str, Found]:
    """By line, and on a CPU each BLAS. Ask after the kernels file, which may load or set more."""
    by_name = {
        line.name: line.found(device, under_test=line.name in _under_test) for line in lines_here()
    }
    if device == "cpu":
        own = {f"{name}-blas": blas.brought_by(name) for name in _under_test - {*lines.names()}}
        own["blas"] = (numpys := blas.under_numpy()) and numpys.name
        by_name |= {key: Found(name) for key, name in own.items() if name}
    return {name: library for name, library in by_name.items() if library}
