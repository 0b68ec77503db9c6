"""A hash of everything that makes a kernel that kernel, and nothing else.

Editing a kernel, what it calls beside it, its .cu file or its tiles gives it a new fingerprint, and
so a new curve. Comments, docstrings, annotations, spacing and the version of Python do not.
"""

import ast
import contextlib
import dataclasses
import functools
import hashlib
import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gemmbench.kernels.kernel import Kernel
from gemmbench.model.measurement import Tile
from gemmbench.model.spec import Spec
from gemmbench.stacks.builds import cuda_source

_COSMETIC = {"annotation", "returns", "type_comment", "type_params", "kind", "ctx"}
_Definition = ast.FunctionDef | ast.Lambda


def fingerprint(kernel: Kernel, tiles: dict[str, Tile] | None) -> str:
    walk = _Walk()
    inputs, reference = map(kernel.options.get, ("inputs", "reference"))
    for step in (kernel.function, kernel.prepare, inputs, reference, kernel.build):
        walk.value(step)
    # Only what changes the timed call or its control. None adds nothing, as before these existed.
    for later in (kernel.finish, kernel.control, kernel.keywords or None):
        walk.value(later)
    return _digest(kernel.spec, tiles, walk.parts)


def across_edits(spec: Spec) -> Spec:
    """For a line of the kernel's own commits, where an edit is the point and ends no curve."""
    return dataclasses.replace(spec, fingerprint=_digest(Spec(spec.name, spec.dtype, "", "")))


def _digest(spec: Spec, *code: object) -> str:
    # Leaving defaults out lets a later release add a declaration without ending every curve.
    declared = {
        field.name: value
        for field in dataclasses.fields(Spec)
        if (value := getattr(spec, field.name)) != field.default
        and field.name not in ("fingerprint", "shapes", "expected_wrong", "claim", "options")
    } | dict(spec.options)
    return hashlib.sha256(json.dumps([declared, *code], sort_keys=True).encode()).hexdigest()[:16]


class _Walk:
    """Collects the code that a function reaches within its own folder."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self._seen: set[int] = set()
        self._folder: Path | None = None

    def value(self, value: Any) -> None:
        if isinstance(value, functools.partial):
            for part in (value.func, *value.args, value.keywords):
                self.value(part)
        elif callable(value) and inspect.isfunction(function := inspect.unwrap(value)):
            self._function(function)
        elif isinstance(value, str | int | float | tuple | list | dict):
            self.parts.append(json.dumps(value, default=_plain, skipkeys=True))
            self._cuda_file(value)

    def _function(self, function: Any) -> None:
        path = Path(function.__code__.co_filename)
        self._folder = self._folder or path.parent
        if path.parent != self._folder or not path.is_file() or not self._first_sight(function):
            return
        for node in _functions(path).get(function.__code__.co_firstlineno, ()):
            self._node(path, node)
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # a cell not yet filled, or one that holds itself
                self.value(cell.cell_contents)
        self.value(function.__defaults__)

    def _node(self, path: Path, node: ast.AST) -> None:
        if not self._first_sight(node):
            return
        self.parts.append(_canonical(node))
        for child in ast.walk(node):
            if isinstance(child, ast.Name):
                self._name(path, child.id)
            elif isinstance(child, ast.Import | ast.ImportFrom):
                self._imports(path, child, None)
            elif isinstance(child, ast.Constant):
                self._cuda_file(child.value)

    def _name(self, path: Path, name: str) -> None:
        for statement in _globals(path).get(name, ()):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self._imports(path, statement, name)
            else:
                self._node(path, statement)

    def _imports(self, path: Path, node: ast.Import | ast.ImportFrom, only: str | None) -> None:
        for alias in node.names:
            if only not in (None, alias.asname or alias.name):
                continue
            module = getattr(node, "module", None) or alias.name
            *package, stem = module.split(".")
            sibling = path.with_name(f"{stem}.py")
            if package[-1:] not in ([], [path.parent.name]) or not sibling.is_file():
                continue
            if module == alias.name:
                self._node(sibling, _parse(sibling))
            elif sibling != path:
                self._name(sibling, alias.name)

    def _cuda_file(self, value: object) -> None:
        if isinstance(value, str) and value.endswith(".cu") and self._folder:
            source = self._folder / value
            if "\n" not in value and source.is_file():
                self.parts.append(cuda_source(source))

    def _first_sight(self, thing: object) -> bool:
        new = id(thing) not in self._seen
        self._seen.add(id(thing))
        return new


def _plain(value: object) -> str:
    return str(value) if type(value).__name__ == "dtype" else type(value).__name__


@functools.cache
def _parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):  # the work tree's copy, while a commit's is what runs
        return ast.Module([], [])


@functools.cache
def _functions(path: Path) -> dict[int, list[_Definition]]:
    """By first line, which for a decorated function is its decorator's."""
    found: dict[int, list[_Definition]] = {}
    for node in ast.walk(_parse(path)):
        if isinstance(node, _Definition):
            first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            found.setdefault(first, []).append(node)
    return found


@functools.cache
def _globals(path: Path) -> dict[str, list[ast.stmt]]:
    found: dict[str, list[ast.stmt]] = {}
    for statement in _parse(path).body:
        for name in _bound_names(statement):
            found.setdefault(name, []).append(statement)
    return found


def _bound_names(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _bound_names(child)


def _canonical(node: Any) -> str:
    """Like ast.dump, whose text changes between versions of Python."""
    if isinstance(node, list):
        return f"[{','.join(_canonical(item) for item in node if not _is_docstring(item))}]"
    if not isinstance(node, ast.AST):
        return repr(node)
    kept = [(k, v) for k, v in ast.iter_fields(node) if k not in _COSMETIC and v not in (None, [])]
    return f"{type(node).__name__}({','.join(f'{k}={_canonical(v)}' for k, v in kept)})"


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
