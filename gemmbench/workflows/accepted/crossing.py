"""Whether an accepted change lies between two stacks.

An acceptance is spent once the old side holds its change. Otherwise it would also excuse the next
regression of the same case.
"""

from collections.abc import Callable

from packaging.version import InvalidVersion, Version

from gemmbench.stacks import git
from gemmbench.stacks.differences import Differences, Loaded
from gemmbench.stacks.repository import Repository
from gemmbench.stacks.sides import WORK_TREE
from gemmbench.verdicts.acceptance import Between

Ends = tuple[str, str]


def between_sides(old: Loaded, new: Loaded, found: Differences) -> Between:
    """The commits if there are any, else the libraries, else all that differs."""
    later = {point.line: point.release for point in new.stack.points}
    commits = {
        point.line: (point.release, later.get(point.line, WORK_TREE))
        for point in old.stack.points
        if point.commit and point.release != later.get(point.line)
    }
    libraries = {*old.record, *new.record, *old.stack.overlays, *new.stack.overlays}
    return (
        commits or {n: ends for n, ends in found.listed.items() if n in libraries} or found.listed
    )


def crosses_versions(accepted: Ends, compared: Ends) -> bool:
    """Values that are no versions, as a variable's, must start from the same one."""
    if accepted[0] == compared[0]:
        return True
    try:
        start, end, old, new = (Version(Version(text).public) for text in (*accepted, *compared))
    except InvalidVersion:
        return False
    return start < end and old < end and start < new


def crosses_commits(
    repository: Repository,
    accepted: Ends,
    compared: Ends,
    config_file: str | None,
    is_recorded_at: Callable[[str], bool],
) -> bool:
    """`config_file` is asv.conf.json's path in this repository, if it lies there."""

    def ask(*arguments: str) -> str:
        return git.maybe(repository.folder, *arguments)

    def is_known(name: str) -> bool:
        return name != WORK_TREE and repository.find(name) is not None

    def precedes(first: str, second: str) -> bool:
        both = is_known(first) and is_known(second)
        return both and not ask("rev-list", "--max-count=1", f"{second}..{first}", "--")

    (start, end), (old, new) = accepted, compared
    if old == start:
        return True
    if not is_known(old) or precedes(new, start) or precedes(end, old):
        return False
    if precedes(old, start):
        return True
    # A rebase or a squash gives the change another hash, but its acceptance goes along with it.
    if config_file and not is_recorded_at(old):
        return True
    if not (is_known(start) and is_known(end)):
        return False
    # Nor can the old side hold a change whose files nothing has touched.
    changed = set(ask("diff-tree", "-r", "--name-only", start, end).splitlines()) - {config_file}
    touched = ask("log", "-m", "--no-renames", "--format=", "--name-only", f"{start}..{old}", "--")
    return bool(changed) and changed.isdisjoint(touched.splitlines())
