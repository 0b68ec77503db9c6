"""What really differs between two stacks, going by what their workers loaded."""

import filecmp
import os
from pathlib import Path
from typing import Any, NamedTuple

from gemmbench.stacks import blas, lines
from gemmbench.stacks.distributions import distribution
from gemmbench.stacks.lines import Line
from gemmbench.stacks.stack import Stack, Tree


class Loaded(NamedTuple):
    name: str
    stack: Stack
    record: dict[str, Any]
    details: dict[str, str]  # torch's switches, and the libraries under it
    triton_pin: str | None

    @property
    def facts(self) -> dict[str, str]:
        facts = self.details | self.record | self.record["variables"]
        del facts["variables"]
        if self.stack.other_python:
            facts["environment"] = str(self.stack.other_python)
        for name, folder in self.stack.overlays.items():
            if name not in self.stack.libraries:
                listed = (path.stem for path in sorted(folder.glob("*.dist-info")))
                facts[name] = ", ".join(listed) or "as installed"
        if titles := [tree.title for tree in self.stack.trees if not tree.library]:
            facts["sources"] = ", ".join(titles)
        return {name: str(value) for name, value in facts.items()}

    def version_of(self, package: str) -> str:
        """Of one that only the other side names, so that this side's worker did not look."""
        found = distribution(package, self.stack.import_path)
        return found.version if found else "absent"

    def home(self, library: str) -> str:
        """Where a library that is not from a release came from."""
        tree = next((tree for tree in self.stack.trees if tree.library == library), None)
        overlay = self.stack.overlays.get(library)
        if overlay and "-wheel-" in overlay.name:
            return f"wheel {overlay.name.split('-')[2][:8]}"
        return tree.title if tree else ""


class Differences(NamedTuple):
    listed: dict[str, tuple[str, str]]
    # The libraries and import folders that differ, or None if any kernel may be affected.
    changed: set[str] | None
    warnings: list[str]


def differences(old: Loaded, new: Loaded) -> Differences:
    first, second = old.facts, new.facts
    packages = {name for side in (old, new) for name in side.stack.watched}
    packages -= set(lines.names())
    for side, facts in ((old, first), (new, second)):
        facts |= {name: side.version_of(name) for name in packages - facts.keys()}
    for line in (*lines.every(), *map(lines.get, sorted(packages))):
        notes = old.home(line.name), new.home(line.name)
        if notes[0] == notes[1] and first.get(line.name) == second.get(line.name):
            notes = _digests(line, old.stack, new.stack)
        if notes[0] != notes[1]:
            for facts, note in zip((first, second), notes, strict=True):
                facts[line.name] = facts.get(line.name, "absent") + f" ({note})" * bool(note)
    listed = {
        name: (first.get(name, "absent"), second.get(name, "absent"))
        for name in dict.fromkeys([*first, *second])
        if first.get(name) != second.get(name) and not _goes_without_saying(name, first, second)
    }
    changed = listed.keys() & {*lines.names(), *packages}
    differing = [line for line in lines.every() if line.name in listed]
    if "sources" in listed and not _alike_but_for(differing, old, new):
        trees = (tree for side in (old, new) for tree in side.stack.trees if not tree.library)
        changed |= {str(path) for tree in trees for path in tree.paths}
    # A line knows whether a call reached it. Of other overlays, such as a + adds, loading counts.
    for name in {*old.stack.overlays, *new.stack.overlays} & listed.keys() - changed:
        changed |= {str(s.stack.overlays[name]) for s in (old, new) if name in s.stack.overlays}
    # These reach only the kernels that use them. Any other difference, such as a flag, reaches all.
    narrow = {"sources", *packages, *old.stack.overlays, *new.stack.overlays}
    narrow.update(name for line in lines.every() for name in (line.name, line.variable) if name)
    under_all = any(line.under_every_kernel for line in differing)
    anything = not listed or under_all or listed.keys() - narrow
    warnings = (
        line.warning(side.name, side.facts, side.triton_pin)
        for side in (old, new)
        for line in lines.every()
    )
    return Differences(
        listed, None if anything else changed, list(dict.fromkeys(filter(None, warnings)))
    )


def _goes_without_saying(name: str, first: dict[str, str], second: dict[str, str]) -> bool:
    """The BLAS in a package's wheel is a part of that package's release."""
    if name == "blas":
        own = all(blas.is_from_a_wheel(facts.get(name, "")) for facts in (first, second))
        return own and first.get("numpy") != second.get("numpy")
    return name.endswith("-blas") and name.removesuffix("-blas") in first


def _digests(line: Line, old: Stack, new: Stack) -> tuple[str, str]:
    """For two copies that give the same version, as commits between two releases do."""
    first, second = old.locate(line), new.locate(line)
    if first and second and first != second:
        return line.digest(first), line.digest(second)
    return "", ""


def _alike_but_for(differing: list[Line], old: Loaded, new: Loaded) -> bool:
    """Whether two trees differ only in the libraries that they hold, as after a submodule bump."""
    held = [line for line in differing if line.variable]

    def files(tree: Tree) -> dict[Path, Path]:
        found, skipped = {}, [tree.locate(line) for line in held]
        for folder, below, names in os.walk(tree.folder):
            below[:] = [
                n for n in below if n[0] != "." and Path(folder, n).resolve() not in skipped
            ]
            for path in (Path(folder, name) for name in names if name[0] != "."):
                found[path.relative_to(tree.folder)] = path
        return found

    if not (held and len(old.stack.trees) == len(new.stack.trees) == 1):
        return False
    first, second = files(old.stack.trees[0]), files(new.stack.trees[0])
    return first.keys() == second.keys() and all(
        path.is_file() and second[name].is_file() and filecmp.cmp(path, second[name], shallow=False)
        for name, path in first.items()
    )
