"""What really differs between two stacks, going by what their workers loaded."""

import filecmp
import os
from pathlib import Path
from typing import Any, NamedTuple

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from gemmbench.stacks import lines
from gemmbench.stacks.builds import tree_digest
from gemmbench.stacks.stack import Stack, Tree


class Loaded(NamedTuple):
    name: str
    stack: Stack
    record: dict[str, Any]
    introduction: dict[str, Any]

    @property
    def facts(self) -> dict[str, str]:
        facts = self.introduction["details"] | self.record | self.record["variables"]
        del facts["variables"]
        if self.stack.other_python:
            facts["environment"] = str(self.stack.other_python)
        for name, folder in self.stack.overlays.items():
            if name not in lines.names():
                listed = (path.stem for path in sorted(folder.glob("*.dist-info")))
                facts[name] = ", ".join(listed) or "as installed"
        if titles := [tree.title for tree in self.stack.trees if not tree.library]:
            facts["sources"] = ", ".join(titles)
        return {name: str(value) for name, value in facts.items()}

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
    for library in lines.names():
        if (homes := (old.home(library), new.home(library)))[0] != homes[1]:
            for facts, home in zip((first, second), homes, strict=True):
                facts[library] = facts.get(library, "absent") + f" ({home})" * bool(home)
    roots = old.stack.cutlass, new.stack.cutlass
    if first.get("cutlass") == second.get("cutlass") and roots[0] and roots[1]:
        digests = [tree_digest(root / "include") for root in dict.fromkeys(roots) if root]
        if len(set(digests)) > 1:
            first["cutlass"] += f" (headers {digests[0][:8]})"
            second["cutlass"] += f" (headers {digests[1][:8]})"
    listed = {
        name: (first.get(name, "absent"), second.get(name, "absent"))
        for name in dict.fromkeys([*first, *second])
        if first.get(name) != second.get(name)
    }
    changed = listed.keys() & set(lines.names())
    if "sources" in listed and not ("cutlass" in listed and _alike_but_for_cutlass(old, new)):
        trees = (tree for side in (old, new) for tree in side.stack.trees if not tree.library)
        changed |= {str(path) for tree in trees for path in tree.paths}
    for name in {*old.stack.overlays, *new.stack.overlays} & listed.keys() - set(lines.names()):
        changed |= {str(s.stack.overlays[name]) for s in (old, new) if name in s.stack.overlays}
    narrow = {*lines.names(), "sources", "CUTLASS_DIR", *old.stack.overlays, *new.stack.overlays}
    anything = not listed or "torch" in listed or listed.keys() - narrow
    warnings = dict.fromkeys(filter(None, map(_broken_pin, (old, new))))
    return Differences(listed, None if anything else changed, list(warnings))


def _broken_pin(side: Loaded) -> str:
    pin, triton = side.introduction["triton_pin"], side.facts.get("triton")
    try:
        if pin and triton and not SpecifierSet(pin).contains(triton, prereleases=True):
            return (
                f"torch {side.record['torch']} pins triton{pin}, and {side.name} has {triton}. "
                "Plain Triton kernels usually run, but torch.compile may not."
            )
    except (InvalidSpecifier, ValueError):
        pass
    return ""


def _alike_but_for_cutlass(old: Loaded, new: Loaded) -> bool:
    def files(tree: Tree) -> dict[Path, Path]:
        found = {}
        for folder, below, names in os.walk(tree.folder):
            below[:] = [
                n for n in below if n[0] != "." and Path(folder, n).resolve() != tree.cutlass
            ]
            for path in (Path(folder, name) for name in names if name[0] != "."):
                found[path.relative_to(tree.folder)] = path
        return found

    if not len(old.stack.trees) == len(new.stack.trees) == 1:
        return False
    first, second = files(old.stack.trees[0]), files(new.stack.trees[0])
    return first.keys() == second.keys() and all(
        path.is_file() and second[name].is_file() and filecmp.cmp(path, second[name], shallow=False)
        for name, path in first.items()
    )
