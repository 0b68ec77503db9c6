"""Making sure that what a kernel imports comes from the point, and not from the work tree."""

import sys
from pathlib import Path

from gemmbench.stacks import git
from gemmbench.support.errors import UsageError

# Each work tree, with the folder that holds the point's commit in its place.
_stand_ins: dict[Path, Path] = {}


# The .cu files that load_cuda has been given.
sources_built: set[Path] = set()


def begin(stand_ins: dict[str, str]) -> None:
    _stand_ins.update({Path(work): Path(tree) for work, tree in stand_ins.items()})


def at_point(path: Path) -> Path:
    """The point's own copy of a file or folder of the work tree, if it has one."""
    path = path.resolve()
    for work, tree in _stand_ins.items():
        if path.is_relative_to(work) and (copy := tree / path.relative_to(work)).exists():
            return copy
    return path


def module_files() -> dict[str, str]:
    """Each loaded module's file, by name. Through __dict__, so that no lazy module is woken."""
    return {
        name: file
        for name, module in list(sys.modules.items())
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
    }


def require_none_from_work_tree(kernels_file: Path) -> None:
    """A module that this commit lacks would be found in the work tree, and hide the difference."""
    ours = Path(__file__).resolve().parents[1]
    for work in _stand_ins:
        files = {
            str(path): name
            for name, file in module_files().items()
            if (path := Path(file)).is_relative_to(work)
            and "site-packages" not in path.parts
            and path != kernels_file
            and not path.is_relative_to(ours)
        }
        tracked = git.maybe(work, "ls-files", "-z", "--", *files) if files else ""
        if tracked:
            name = files.get(str(work / tracked.split("\0")[0]))
            raise UsageError(f"{kernels_file} does not import: this commit has no module {name}")
