"""Keeping commits that are not on a line's branch out of its curve.

An amended commit, or one of another branch, is no neighbour of those beside it in position, and a
step between the two would be blamed on the wrong one.
"""

import contextlib
from collections.abc import Iterable
from dataclasses import replace

from gemmbench.errors import UsageError
from gemmbench.stacks import git
from gemmbench.stacks.lines import Point
from gemmbench.stacks.repository import Repository


def side_branches(repository: Repository, points: Iterable[Point]) -> dict[Point, Point]:
    """Each point that is off the branch, as a point of a line NAME~TIP@ of its own chain."""
    if git.is_url(repository.source):
        return {}  # publishing needs no network

    def chain(tip: str) -> set[str]:
        return set(git.maybe(repository.folder, "rev-list", "--first-parent", tip, "--").split())

    moved: dict[Point, Point] = {}
    with contextlib.suppress(UsageError):  # the repository is not on this machine
        main = set() if repository.is_shallow else chain(repository.branch)
        waiting = sorted(point for point in points if main and point.commit not in main)
        while waiting:
            tip = waiting.pop()
            commits, line = chain(tip.commit), f"{tip.line[:-1]}~{tip.release}@"
            # Where git no longer has a commit, nothing says how it lay, so it stays.
            moved |= {p: replace(p, line=line) for p in (tip, *waiting) if p.commit in commits}
            waiting = [point for point in waiting if point not in moved]
    return moved
