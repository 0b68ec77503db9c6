"""The points that a search moves along: releases, commits, or the commits of a submodule."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from gemmbench.model.point import Point
from gemmbench.stacks import trees
from gemmbench.stacks.catalog import Catalog, built
from gemmbench.stacks.repository import Repository
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import UsageError


@dataclass(frozen=True)
class Route:
    catalog: Catalog
    points: list[Point]
    # Up to this index the route runs back in time, to where two branches meet.
    turn: int = 0
    repository: Repository | None = None
    # Inside a submodule: the outer repository, and its tree around a tree of the submodule's.
    outer: tuple[Repository, Callable[[Path], Path]] | None = None

    @classmethod
    def between(cls, catalog: Catalog, old: Point, new: Point) -> "Route":
        if old.line != new.line:
            raise UsageError(f"{old} and {new} are not on one line.")
        if old.commit:
            return cls(catalog, [], repository=catalog.repositories[old.line]).along(old, new)
        return cls(catalog, catalog.resolve(f"{min(old, new)}..{max(old, new)}"))

    def along(self, old: Point, new: Point) -> "Route":
        """Other commits of the same repository."""
        assert self.repository is not None
        base = self.repository.merge_base(old, new)
        if base is None:
            shallow = " The clone is shallow: try git fetch --unshallow."
            raise UsageError(
                f"{old} and {new} share no history.{shallow * self.repository.is_shallow}"
            )
        back, forth = (self.repository.path(base, end) for end in (old, new))
        return replace(self, points=[*reversed(back), *forth[1:]], turn=len(back) - 1)

    def stack(self, point: Point) -> Stack:
        """Raises Unavailable."""
        if self.outer is None or self.repository is None:
            return self.catalog.stack([point])
        outer, around = self.outer
        folder = around(trees.tree_of(self.repository, point.commit))
        return Stack((point,), trees=(built(outer, folder, str(point)),))

    def into_submodule(self, before: Point, after: Point) -> tuple[str, "Route"] | None:
        """Its path and its commits, if moving one submodule is all that `after` does."""
        if (repository := self.repository) is None:
            return None
        files = set(repository.changed_files(before, after)) - {".gitmodules"}
        old, new = (trees.submodules(repository, point.commit) for point in (before, after))
        if len(files) != 1 or (path := files.pop()) not in old.keys() & new.keys():
            return None
        inner = trees.submodule(repository, after.commit, path, new[path])
        inner = Repository(inner.source, inner.library or Path(path).name)
        first, last = inner.find(old[path]), inner.point(new[path])
        if first is None or inner.merge_base(first, last) is None:
            return None
        outer, enclose = self.outer or (repository, lambda tree: tree)

        def around(tree: Path) -> Path:
            own = trees.tree_of(repository, after.commit)
            return enclose(trees.with_submodule(own, path, tree))

        return path, replace(self, repository=inner, outer=(outer, around)).along(first, last)
