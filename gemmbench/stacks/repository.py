"""A git repository as a line of commits."""

import os
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gemmbench.model.point import Point
from gemmbench.stacks import git, lines
from gemmbench.stacks.lines import release_point
from gemmbench.support.errors import UsageError, suggest

_LOG = ("log", "--first-parent", "--no-notes", "--encoding=UTF-8", "--format=%H %s", "-z")


@dataclass
class Repository:
    source: str  # a path or a URL
    given_name: str = ""
    branch: str = "HEAD"
    build: str | None = None

    @cached_property
    def folder(self) -> Path:
        """Where git is run: the top of the work tree, or a bare repository."""
        if git.is_url(self.source):
            git.fetch(mirror := git.mirror_of(self.source))
            return mirror
        path = Path(self.source).expanduser()
        try:
            git_dir = git.git(path, "rev-parse", "--absolute-git-dir")
        except git.GitError as error:
            raise UsageError(f"{self.source} is not a usable git repository: {error}") from None
        return Path(git.maybe(path, "rev-parse", "--show-toplevel") or git_dir).resolve()

    @cached_property
    def work_tree(self) -> Path | None:
        return self.folder if (self.folder / ".git").exists() else None

    @cached_property
    def library(self) -> str | None:
        """The library that this is a clone of, if any."""
        markers = {line.clone_marker: line.name for line in lines.every() if line.clone_marker}
        found = git.maybe(self.folder, "ls-tree", "--name-only", self.branch, *markers)
        known = (name for marker, name in markers.items() if marker in found.splitlines())
        return next(known, self.given_name if self.given_name in lines.names() else None)

    @property
    def header_folders(self) -> tuple[str, ...]:
        """For a clone of a library that is only headers, the folders that hold them."""
        return lines.get(self.library).header_folders if self.library else ()

    @cached_property
    def line(self) -> str:
        own = Path(self.source if git.is_url(self.source) else self.folder).name
        return line_of(self.given_name or self.library or own.removesuffix(".git"))

    @cached_property
    def remote(self) -> str:
        if git.is_url(self.source):
            return self.source
        return git.maybe(self.folder, "remote", "get-url", "origin")

    def find(self, revision: str) -> Point | None:
        commit = self._commit(revision)
        return self._log(commit, "--max-count=1")[0] if commit else None

    def point(self, revision: str) -> Point:
        if point := self.find(revision):
            return point
        names = git.maybe(self.folder, "for-each-ref", "--format=%(refname:short)").splitlines()
        hint = suggest(revision, names) if names else " It has no commits."
        if self.is_shallow:
            hint += " The clone is shallow: try git fetch --unshallow."
        raise UsageError(
            f"{revision!r} is not a commit of {git.without_password(self.source)}.{hint}"
        )

    def points(self, text: str = "") -> list[Point]:
        """Oldest first, along first parents: A..B as git means it, one revision, or the line."""
        first, dots, last = text.removesuffix("^!").partition("..")
        if first and not dots:
            return [self.point(first)]
        if last.startswith("."):
            raise UsageError(f"{text!r}: write a range of commits with two dots.")
        if not (first or last or self.find("HEAD")):
            return []
        outside = [f"^{self.point(first).commit}"] if first else []
        return self._log(self.point(last or self.branch).commit, *outside)

    @property
    def is_shallow(self) -> bool:
        return git.maybe(self.folder, "rev-parse", "--is-shallow-repository") == "true"

    def parents(self, point: Point) -> list[Point]:
        return list(map(self.point, git.git(self.folder, "rev-parse", f"{point.commit}^@").split()))

    def merge_base(self, first: Point, second: Point) -> Point | None:
        base = git.maybe(self.folder, "merge-base", first.commit, second.commit)
        return self.point(base) if base else None

    def path(self, ancestor: Point, descendant: Point) -> list[Point]:
        """Both ends and a chain of parents between them: first parents, wherever those do."""
        listing = git.git(
            *(self.folder, "log", "--ancestry-path", "--no-notes", "--encoding=UTF-8", "-z"),
            *("--format=%H %P\t%s", f"{ancestor.commit}..{descendant.commit}", "--"),
        )
        rows = [row.split("\t", 1) for row in listing.split("\0") if row]
        parents = {hashes.split()[0]: hashes.split()[1:] for hashes, _ in rows}
        subjects = {hashes.split()[0]: subject for hashes, subject in rows}
        chain = [descendant]
        while (now := chain[-1]).commit != ancestor.commit:
            own = parents[now.commit]
            parent = next(commit for commit in own if commit in (*parents, ancestor.commit))
            if parent == own[0] and parent != ancestor.commit:
                chain.append(self._made(parent, now.version[0] - 1, subjects[parent]))
            else:
                chain.append(self.point(parent))
        return chain[::-1]

    def changed_files(self, before: Point, after: Point) -> list[str]:
        listing = git.git(
            self.folder, "diff-tree", "-r", "-z", "--name-only", before.commit, after.commit
        )
        return listing.split("\0")[:-1]

    def seconds(self, point: Point) -> int:
        return int(git.git(self.folder, "log", "-1", "--format=%ct", point.commit, "--"))

    def releases(self) -> dict[Point, tuple[str, str]]:
        """The library's releases that are tagged here, each with its tag and date."""
        found = {}
        for tag, date in git.tag_dates(self.folder).items() if self.library else ():
            version = tag.removeprefix("refs/tags/").removeprefix("v")
            if "+" not in version and (point := release_point(str(self.library), version)):
                found[point] = tag, date
        return found

    def _commit(self, revision: str) -> str:
        if not revision or revision.startswith(("-", "^")):
            return ""
        # In two steps, since :/text would take a suffix as part of the text.
        named = git.maybe(self.folder, "rev-parse", "--verify", "--quiet", revision)
        peeled = ("rev-parse", "--verify", "--quiet", f"{named}^{{commit}}")
        return named and git.maybe(self.folder, *peeled)

    def _log(self, tip: str, *limits: str) -> list[Point]:
        depth = int(git.git(self.folder, "rev-list", "--count", "--first-parent", tip, "--"))
        rows = git.git(self.folder, *_LOG, *limits, tip, "--").split("\0")[:-1]
        parts = (row.partition(" ") for row in rows)
        return [self._made(c, depth - back, s) for back, (c, _, s) in enumerate(parts)][::-1]

    def _made(self, commit: str, position: int, subject: str) -> Point:
        web = re.fullmatch(
            r"(?:https?://(?:[^/]*@)?|ssh://(?:[^/]*@)?|[^/:]+@)([^/:]+)(?::\d+)?[/:](.+?)(?:\.git)?/?",
            self.remote,
        )
        url = f"https://{web[1]}/{web[2]}/commit/{commit}" if web else ""
        text = os.fsencode(subject).decode(errors="replace")
        return Point(self.line, (position,), commit, text, url)


def line_of(name: str) -> str:
    """It is part of file names and of what users type."""
    return (re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:60] or "repository") + "@"
