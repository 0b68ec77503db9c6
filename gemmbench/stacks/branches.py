"""Keeping commits that are not on a line's branch out of its curve.

An amended commit, or one of another branch, is no neighbour of those beside it in position, and a
step between the two would be blamed on the wrong one.
"""

import contextlib
from collections.abc import Collection
from typing import NamedTuple

from gemmbench.model.point import Point
from gemmbench.stacks import git
from gemmbench.stacks.repository import Repository
from gemmbench.support.errors import UsageError


class SideBranch(NamedTuple):
    line: str  # NAME~TIP@
    points: list[Point]
    abandoned: bool  # no branch or tag leads to it, as after a rebase


def side_branches(repository: Repository, points: Collection[Point]) -> list[SideBranch]:
    """The points that are off the branch, by chain of first parents."""
    if git.is_url(repository.source):
        return []  # publishing needs no network

    def chain(tip: str) -> set[str]:
        return set(git.maybe(repository.folder, "rev-list", "--first-parent", tip, "--").split())

    def branch(members: list[Point]) -> SideBranch:
        tip = members[-1]
        holders = git.maybe(repository.folder, "for-each-ref", "--contains", tip.commit)
        return SideBranch(f"{tip.line[:-1]}~{tip.release}@", members, not holders)

    found = []
    with contextlib.suppress(UsageError):  # the repository is not on this machine
        main = set() if repository.is_shallow else chain(repository.branch)
        waiting = sorted(point for point in points if main and point.commit not in main)
        # A fresh clone lacks what a force-push dropped. But a commit beyond its tip may only be
        # newer than the clone, and if it has none of them, it is another repository.
        related, lost = len(waiting) < len(points), []
        while waiting:
            tip = waiting.pop()
            if commits := chain(tip.commit):
                found.append(branch([*(p for p in waiting if p.commit in commits), tip]))
                waiting = [point for point in waiting if point.commit not in commits]
            else:
                lost.append(tip)
        if related and lost and lost[-1].version[0] <= len(main):
            found.append(branch(lost[::-1]))
    return found
