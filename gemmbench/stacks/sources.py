"""Making sure that what a kernel imports comes from the point, and not from the work tree."""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

from gemmbench.stacks import git
from gemmbench.support.errors import UsageError

_PROJECT_FILES = ("pyproject.toml", "setup.py", "asv.conf.json", "asv.conf.jsonc")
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


def import_folders(kernels_file: Path) -> list[Path]:
    """Where a kernels file finds modules that are not installed, the nearest first.

    They are its own folder and each project's around it, with their src/ and python/.
    """
    above = kernels_file.resolve().parents
    top = next((folder for folder in above if (folder / ".git").exists()), None)
    projects = [
        folder
        for folder in above
        if folder in (above[0], top) or any((folder / name).is_file() for name in _PROJECT_FILES)
    ]
    # Outside a repository, nothing says that a further project has to do with this one.
    projects = projects[: projects.index(top) + 1 if top else 2]
    folders = (at_point(project / name) for project in projects for name in ("", "src", "python"))
    # A folder that the commit lacks must not be taken from the work tree.
    of_the_point = (f for f in folders if f.is_dir() and not _is_stood_in_for(f))
    return list(dict.fromkeys([*of_the_point, above[0]]))


def hidden_by_installed(kernels_file: Path) -> dict[Path, str]:
    """The packages under src/ or python/ that an installed copy hides, each with that copy."""
    hidden = {}
    for folder in import_folders(kernels_file):
        for marker in folder.glob("*/__init__.py") if folder.name in ("src", "python") else ():
            found = PathFinder.find_spec(marker.parent.name)
            if found and found.origin and Path(found.origin).resolve() != marker.resolve():
                hidden[marker.parent] = str(Path(found.origin).parent)
    return hidden


def _is_stood_in_for(folder: Path) -> bool:
    """A point's own folder may lie in the work tree too, where the cache does."""
    in_work_tree = any(map(folder.is_relative_to, _stand_ins))
    return in_work_tree and not any(map(folder.is_relative_to, _stand_ins.values()))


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
