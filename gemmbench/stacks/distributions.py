"""What an installed package's own metadata says of it. Workers use this too."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from importlib.metadata import Distribution, distributions
from pathlib import Path

NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,98}[A-Za-z0-9])?"  # it is part of file names, so not long


def canonical(name: str) -> str:
    """As package indexes spell it: opt_einsum and Opt.Einsum are opt-einsum."""
    return re.sub(r"[-_.]+", "-", name.strip()).lower()


def distribution(package: str, paths: Sequence[str] | None = None) -> Distribution | None:
    """The one that an import would find on those paths, or on this process's."""
    found = distributions(name=package, path=list(sys.path if paths is None else paths))
    return next(iter(found), None)


def versions_in(*folders: Path | str) -> dict[str, str]:
    """By package. The names of the folders tell, so that no file need be read."""
    stems = (path.stem for folder in folders[::-1] for path in Path(folder).glob("*-*.dist-info"))
    return {canonical(name): version for name, version in (stem.rsplit("-", 1) for stem in stems)}


def files_of(package: Distribution) -> list[str]:
    """Relative to the folder that it is installed in."""
    return [row.rsplit(",", 2)[0] for row in (package.read_text("RECORD") or "").splitlines()]


def modules_of(package: Distribution) -> dict[str, Path]:
    """Each with its file or folder, the largest first. A shared namespace is no one's module."""
    code = [
        name
        for name in files_of(package)
        if name.endswith((".py", ".so")) and not name.startswith(("..", "__editable__"))
    ]
    folders = {name.removesuffix("/__init__.py") for name in code if "/__init__.py" in name}

    def top(name: str) -> str:
        parts = name.split("/")
        above = ("/".join(parts[:depth]) for depth in range(1, len(parts)))
        return next((folder for folder in above if folder in folders), name)

    found = {}
    for path, _ in Counter(map(top, code)).most_common():
        parts = path.removesuffix(".py").split("/")
        parts[-1] = parts[-1].partition(".")[0]  # an extension's name goes on to say its Python
        if all(map(str.isidentifier, parts)):
            found[".".join(parts)] = Path(str(package.locate_file(path)))
    return found


def with_its_parts(package: Distribution) -> list[Distribution]:
    """With the packages that are released in step with it, where a large one keeps its code."""
    found = {canonical(package.name): package}
    waiting = [package]
    while waiting:
        for requirement in waiting.pop().requires or ():
            pin = re.match(rf"({NAME})(?:\[.*?\])? ?\(?==([\w.+]+)", requirement)
            name = canonical(pin[1]) if pin and pin[2] == package.version else ""
            if name and name not in found and (part := distribution(name)):
                found[name] = part
                waiting.append(part)
    return list(found.values())
