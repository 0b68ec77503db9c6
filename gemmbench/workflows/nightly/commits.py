"""Committing the results, and telling such commits from those worth measuring."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from gemmbench.model.point import Point
from gemmbench.stacks import git
from gemmbench.stacks.repository import Repository
from gemmbench.store import stored_listings, tracked_cases

# Only what gemmbench and asv write, since the folder may hold a user's notes too.
_OURS = (
    "releases.jsonl",
    "nightly-*.jsonl",
    "benchmarks.json",
    tracked_cases.NAME,
    "*/machine.json",
    "*/*-????????.jsonl",
    "*/????????-gemmbench-*.json",
    stored_listings.PATTERN,
)
_UNDER_WAY = (
    "MERGE_HEAD",
    "CHERRY_PICK_HEAD",
    "REVERT_HEAD",
    "BISECT_LOG",
    "rebase-merge",
    "rebase-apply",
)
_SUBJECT = "Record gemmbench's nightly results"
_IDENTITY = {"user.name": "gemmbench", "user.email": "gemmbench@localhost"}


def commit_results(results: Path, points: Iterable[Point]) -> str:
    """Says what was done, if anything. Raises GitError, leaving the index as it was."""
    if not (git_dir := git.git_dir(results)):
        return ""
    new, changed = (
        _listed(results, "--others", "--exclude-standard"),
        _listed(results, "--modified"),
    )
    if not (names := [name for name in (*new, *changed) if (results / name).exists()]):
        return ""
    if any((git_dir / name).exists() for name in _UNDER_WAY):
        return "The results are not committed, since a merge, rebase or bisect is under way."
    identity = [
        word
        for key, value in _IDENTITY.items()
        if not git.maybe(results, "config", key)
        for word in ("-c", f"{key}={value}")
    ]
    message = "\n".join([_SUBJECT, "", *map(str, points)])
    try:
        _with_paths(results, new, "add", "--intent-to-add")
        # --only leaves what the user has staged where it is. A formatter's hook would edit results.
        _with_paths(results, names, *identity, "commit", "--only", "--no-verify", "-m", message)
    except git.GitError:
        _with_paths(results, new, "reset", "--quiet")
        raise
    return f"The results are committed as {git.git(results, 'rev-parse', '--short', 'HEAD')}."


def _listed(results: Path, *which: str) -> list[str]:
    globs = (f":(glob){pattern}" for pattern in _OURS)
    return git.git(results, "ls-files", "-z", *which, "--", *globs).split("\0")[:-1]


def _with_paths(folder: Path, names: list[str], *arguments: str) -> None:
    """From a file, since a long history has more names than a command line holds."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"\0".join(map(os.fsencode, names)))
        file.flush()
        if names:
            source = (f"--pathspec-from-file={file.name}", "--pathspec-file-nul")
            git.git(folder, "--literal-pathspecs", *arguments, *source)


def worth_measuring(points: Sequence[Point], repository: Repository, results: Path) -> list[Point]:
    """Without this, each night's commit would be the next night's new point."""
    top, only_results = repository.work_tree, set()

    def touching(pathspec: str) -> set[str]:
        log = ("rev-list", "--first-parent", points[-1].commit, "--", pathspec)
        return set(git.maybe(repository.folder, *log).split())

    if top and top in results.parents:
        inside = results.relative_to(top)
        only_results = touching(f":(literal){inside}") - touching(f":(literal,exclude){inside}")
    # By its subject too, for another suite's in the same repository.
    kept = [p for p in points if p.commit not in only_results and p.subject != _SUBJECT]
    return kept or [points[-1]]
