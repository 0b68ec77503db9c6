"""One side of a comparison, from the words that name it."""

import os
import re
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from gemmbench.model.point import Point
from gemmbench.stacks import install, lines
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.lines import line_named
from gemmbench.stacks.stack import SECRET, Stack, Tree
from gemmbench.support.errors import UsageError
from gemmbench.support.secrets import without_credentials

INSTALLED, WORK_TREE = "installed", "worktree"
_VARIABLE = re.compile(r"([A-Z_][A-Z0-9_]*)=(?!=)(.*)", re.DOTALL)
_SOURCES = re.compile(r"([a-z][a-z0-9_-]*)=(?!=)(.+)", re.DOTALL)


@dataclass
class Side:
    """Parsed and checked, with nothing yet fetched or built."""

    name: str
    points: list[Point] = field(default_factory=list)
    wheels: list[Path] = field(default_factory=list)
    folders: list[Tree] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    requirements: list[str] = field(default_factory=list)
    python: Path | None = None
    work_tree: bool = False

    @classmethod
    def parse(cls, text: str, catalog: Catalog) -> "Side":
        side, names = cls(""), []
        for item in _items(text):
            side._add(item, catalog)
            secret = (match := _VARIABLE.fullmatch(item)) and SECRET.search(match[1])
            names.append(
                f"{item.partition('=')[0]}=hidden" if secret else without_credentials(item)
            )
        libraries = [catalog.library(point.line) or point.line for point in side.points]
        libraries += [*map(_package, side.wheels), *(str(tree.library) for tree in side.folders)]
        if len(set(libraries)) < len(libraries):
            raise UsageError(f"A stack holds one of each library, and {text!r} names two.")
        if side.python and (large := next(filter(_needs_own_environment, libraries), None)):
            raise UsageError(f"{text!r} names both a {large} and an environment. Choose one.")
        side.name = ",".join(names)
        return side

    def stack(self, catalog: Catalog) -> Stack:
        """Raises Unavailable if a part of it cannot be had."""
        large = next((w for w in self.wheels if _needs_own_environment(_package(w))), None)
        apart = self.python or (
            large and install.environment_of(large, catalog.device) / "bin/python"
        )
        stack = catalog.stack(self.points, apart)
        wheels = {_package(w): install.overlay_of(w, apart) for w in self.wheels if w != large}
        trees = [*self.folders, *stack.trees]
        if self.work_tree and catalog.default:
            trees.append(catalog.tree(catalog.default, None))
        stack = replace(
            stack, overlays=stack.overlays | wheels, trees=tuple(trees), variables=self.variables
        )
        return install.with_requirements(stack, self.requirements)

    def _add(self, item: str, catalog: Catalog) -> None:
        path = Path(item).expanduser() if len(item) < 2000 and item[:1] != "+" else Path()
        if variable := _VARIABLE.fullmatch(item):
            self.variables[variable[1]] = variable[2]
        elif item.startswith("+"):
            self.requirements.append(item[1:])
        elif item == WORK_TREE:
            if catalog.default is None:
                raise UsageError("The work tree of which repository? Name it with --repo.")
            self.work_tree = True
        elif item.endswith(".whl"):
            if not os.path.isfile(path):  # noqa: PTH113  (Path raises on a long name)
                raise UsageError(f"There is no wheel {item}.")
            self.wheels.append(path.resolve())
        elif sources := _SOURCES.fullmatch(item):
            catalog.require_line(library := line_named(sources[1]))
            self.folders.append(_source_folder(library, sources[2]))
        elif item != INSTALLED:
            try:
                self.points.append(catalog.point(item))
            except UsageError:
                self.python = _python(path)
                if self.python is None and item.startswith(("/", "./", "../", "~")):
                    raise UsageError(
                        f"{item} is no Python, environment or wheel. For a folder of sources, "
                        f"write cutlass={item} or triton={item}."
                    ) from None
                if self.python is None:
                    raise


def _items(text: str) -> list[str]:
    """Split at commas, and at spaces beside a variable. A value may hold commas of its own."""
    items: list[str] = []
    for piece in re.sub(r"\s+(?=[A-Z_][A-Z0-9_]*=(?!=))", ",", text.strip()).split(","):
        if (
            items
            and re.match(r"[0-9<>!]|[A-Z]+-[0-9a-f]{8}|\w+:", piece)
            and _takes_commas(items[-1])
        ):
            items[-1] += f",{piece}"
        elif _VARIABLE.match(piece.strip()):
            items += piece.split(maxsplit=1) if _ends_in_side(piece) else [piece.strip()]
        else:
            items.append(piece.strip())
    if not all(items):
        raise UsageError(f"{text!r} is not a side. Try installed, or triton==3.1.0.")
    return items


def _takes_commas(item: str) -> bool:
    return item.startswith("+") or bool(_VARIABLE.match(item))


def _ends_in_side(piece: str) -> bool:
    named = rf"({'|'.join(lines.names())})[-=@]\S+|[a-z][\w-]*(-|==)[0-9]+\.[\w.]+"
    return bool(re.search(rf"\s({INSTALLED}|{named})$", piece))


def _package(wheel: Path) -> str:
    try:
        package = parse_wheel_filename(wheel.name)[0]
    except InvalidWheelFilename as error:
        raise UsageError(f"{wheel} is not named as a wheel: {error}") from None
    return line_named(package)


def _needs_own_environment(library: str) -> bool:
    line = lines.find(library)
    return bool(line and line.own_environment)


def _python(path: Path) -> Path | None:
    """Not resolved: a virtual environment's Python is a link that must not be followed."""
    for candidate in (path / "bin/python", path):
        if candidate.name.startswith(("python", "pypy")) and (found := shutil.which(candidate)):
            return Path(found).absolute()
    return None


def _source_folder(library: str, text: str) -> Tree:
    folder = Path(text).expanduser().resolve()
    if not folder.is_dir():
        hint = f" For a release, write {library}=={text}." if text[0].isdigit() else ""
        raise UsageError(f"{library}={text}: there is no such folder.{hint}")
    line = lines.get(library)
    home = line.sources_in(folder)
    return Tree(home, () if line.variable else (home,), library)
