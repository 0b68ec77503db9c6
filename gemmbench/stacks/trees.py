"""A commit's files as a folder in the cache, with its submodules, and built if it has to be."""

import hashlib
import os
import posixpath
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from gemmbench.stacks import git
from gemmbench.stacks.cache import cache_dir, made_once
from gemmbench.stacks.repository import Repository
from gemmbench.support.errors import Unavailable
from gemmbench.support.processes import run_tethered
from gemmbench.support.progress import say

_BUILD_LIMIT_SECONDS = 6 * 3600
TARGET = ".gemmbench-target"


def tree_of(repository: Repository, commit: str, *, headers_only: bool = False) -> Path:
    def export(folder: Path) -> None:
        folder.mkdir(parents=True)
        git_dir = git.git(repository.folder, "rev-parse", "--absolute-git-dir")
        with tempfile.TemporaryDirectory() as scratch:
            # An index of our own. Not `git archive`, which leaves out export-ignored files.
            own = {"GIT_DIR": git_dir, "GIT_WORK_TREE": str(folder)}
            own["GIT_INDEX_FILE"] = str(Path(scratch, "index"))
            git.git(folder, "read-tree", "--empty" if headers_only else commit, **own)
            for prefix in repository.header_folders if headers_only else ():
                if git.maybe(repository.folder, "ls-tree", commit, prefix):
                    git.git(folder, "read-tree", f"--prefix={prefix}", f"{commit}:{prefix}", **own)
            git.git(folder, "checkout-index", "--all", "--force", **own)
        for path, pinned in {} if headers_only else submodules(repository, commit).items():
            # A link, so that commits which share a submodule share its files.
            inner = tree_of(submodule(repository, commit, path, pinned), pinned)
            (folder / path).rmdir()
            (folder / path).symlink_to(os.path.relpath(inner, (folder / path).parent))

    name = commit + "-headers" * headers_only
    folder = cache_dir("trees", name)
    if not headers_only and any(not (folder / p).exists() for p in submodules(repository, commit)):
        (folder / ".complete").unlink(missing_ok=True)  # a submodule's tree was pruned
    try:
        return made_once(folder, export)
    except git.GitError as error:
        raise Unavailable(f"{commit[:10]} cannot be checked out: {error}") from None


def submodules(repository: Repository, commit: str) -> dict[str, str]:
    """The commit recorded for each path that .gitmodules names."""
    paths = list(_declared(repository, commit))
    listing = git.git(repository.folder, "ls-tree", "-z", commit, "--", *paths) if paths else ""
    rows = (row.split("\t", 1) for row in listing.split("\0") if row)
    return {path: entry.split()[2] for entry, path in rows if entry.split()[1] == "commit"}


def submodule(repository: Repository, commit: str, path: str, pinned: str) -> Repository:
    """The user's own copy if it has the commit, so that no network is needed."""
    name, url = _declared(repository, commit)[path]
    git_dir = Path(git.git(repository.folder, "rev-parse", "--absolute-git-dir"))

    def candidates() -> Iterator[Repository]:
        if (repository.folder / path / ".git").exists():
            yield Repository(str(repository.folder / path))
        if (git_dir / "modules" / name / "HEAD").exists():
            yield Repository((git_dir / "modules" / name).as_uri())
        chosen = git.maybe(repository.folder, "config", f"submodule.{name}.url") or url
        if chosen.startswith(("./", "../")):
            scheme, mark, rest = (repository.remote or str(repository.folder)).rpartition("://")
            chosen = scheme + mark + posixpath.normpath(f"{rest}/{chosen}")
        if git.is_url(chosen) or Path(chosen).is_dir():
            yield Repository(chosen)

    for candidate in candidates():
        if git.has_commit(candidate.folder, pinned):
            return candidate
    raise Unavailable(f"the submodule {path} has no commit {pinned[:10]}: try git submodule update")


def _declared(repository: Repository, commit: str) -> dict[str, tuple[str, str]]:
    listing = git.maybe(repository.folder, "config", "-z", "--list", f"--blob={commit}:.gitmodules")
    values = dict(row.partition("\n")[::2] for row in listing.split("\0"))
    return {
        path.rstrip("/"): (key[10:-5], values.get(f"{key[:-5]}.url", ""))
        for key, path in values.items()
        if key.startswith("submodule.") and key.endswith(".path")
    }


def with_submodule(tree: Path, path: str, inner: Path) -> Path:
    """The same tree, with another commit of one submodule."""

    def fill(folder: Path) -> None:
        shutil.copytree(tree, folder, symlinks=True, ignore=lambda *_: [".complete"])
        (folder / path).unlink()
        (folder / path).symlink_to(inner)

    return made_once(cache_dir("trees", f"{tree.name[:40]}-{_key(path, str(inner))}"), fill)


def built(tree: Path, command: str, *, is_work_tree: bool = False) -> Path:
    """A copy of the tree in which the command has run. What it installed is under TARGET."""
    files = _work_files(tree) if is_work_tree else []
    stamps = [f"{name} {(tree / name).stat().st_mtime_ns}" for name in files]

    def fill(folder: Path) -> None:
        say(f"Building {tree.name[:10]}: {command}")
        if not is_work_tree:
            _copy_through_submodules(tree, folder)
        for name in files:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(tree / name, folder / name)
        (folder / TARGET).mkdir(parents=True)
        # pip is held to the target, so that a plain `pip install .` leaves the environment alone.
        variables = dict.fromkeys(("GEMMBENCH_TARGET", "PIP_TARGET"), str(folder / TARGET))
        variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
        try:
            done = run_tethered(
                ["sh", "-c", command], _BUILD_LIMIT_SECONDS, cwd=folder, env=os.environ | variables
            )
        except subprocess.TimeoutExpired:
            raise Unavailable(f"its build took over {_BUILD_LIMIT_SECONDS} s") from None
        if done.returncode:
            (folder / "build.log").write_text(done.stdout, encoding="utf-8")
            last = (done.stdout.strip().splitlines() or ["it said nothing"])[-1][:300]
            raise Unavailable(f"its build failed: {last} (see {folder / 'build.log'})")

    key = _key(str(tree), command, sys.executable, *stamps)
    return made_once(cache_dir("trees", f"{tree.name[:40]}-{key}"), fill)


def _copy_through_submodules(tree: Path, folder: Path) -> None:
    """A build writes into its tree, so it gets submodules of its own."""
    shutil.copytree(tree, folder, symlinks=True, ignore=lambda *_: [".complete"])
    for link in [path for path in tree.rglob("*") if path.is_symlink()]:
        if link.resolve().parent == tree.parent and link.is_dir():
            (folder / link.relative_to(tree)).unlink()
            _copy_through_submodules(link.resolve(), folder / link.relative_to(tree))


def _work_files(tree: Path) -> list[str]:
    tracked = git.git(tree, "ls-files", "-z", "--recurse-submodules")
    untracked = git.git(tree, "ls-files", "-z", "--others", "--exclude-standard")
    return [name for name in (tracked + untracked).split("\0") if (tree / name).is_file()]


def _key(*parts: str) -> str:
    return hashlib.sha256(os.fsencode("\0".join(parts))).hexdigest()[:12]
