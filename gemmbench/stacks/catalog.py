"""Every line within reach, of releases or commits: naming points, and making their stacks."""

import contextlib
import re
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec

from gemmbench.model.point import Point
from gemmbench.stacks import git, lines, trees
from gemmbench.stacks.install import has_a_wheel, stack_with
from gemmbench.stacks.lines import Span, parse_point
from gemmbench.stacks.releases import Releases
from gemmbench.stacks.repository import Repository, line_of
from gemmbench.stacks.stack import Stack, Tree
from gemmbench.support.errors import Unavailable, UsageError, suggest

_LATEST = "-latest"
_Text = Annotated[str, msgspec.Meta(min_length=1)]


class _RepositorySettings(msgspec.Struct, forbid_unknown_fields=True):
    url: _Text
    branch: _Text = "HEAD"
    build: _Text | None = None


class _Settings(msgspec.Struct):
    """The part of asv.conf.json's "gemmbench" object that is read here."""

    repositories: dict[str, Any] = {}  # each is checked alone, so that an error can name it


class Catalog:
    def __init__(
        self,
        results: Path,
        config: dict[str, Any] | None = None,
        named: Callable[[], Iterable[str]] = tuple,
        device: str | None = None,
    ) -> None:
        """`config` is what asv.conf.json holds. `named` gives the packages in kernels' `uses=`."""
        self._named, self._lines, self.device = named, set[str](), device
        self.releases, self._config = Releases(results), config or {}
        self._chosen: Repository | None = None

    @cached_property
    def repositories(self) -> dict[str, Repository]:
        """By line. The suite's own is named for its project, unless it is listed."""
        return {r.line: r for r in (self._own, *_listed(self._config)) if r}

    @cached_property
    def _own(self) -> Repository | None:
        source = self._config.get("repo")
        if not isinstance(source, str) or not shutil.which("git"):
            return None
        usable = git.is_url(source) or git.maybe(Path(source), "rev-parse", "--git-dir")
        # Without an asv.conf.json there is no project to name it for.
        name = self._config.get("project", "") if self._config.get("plugins") else ""
        return Repository(source, str(name)) if usable else None

    @property
    def default(self) -> Repository | None:
        """The one that a plain revision belongs to."""
        return self._chosen or (self._own and self.repositories[self._own.line])

    def choose(self, source: str | None, build: str | None) -> None:
        """Takes --repo and --build. A repository that the suite already has keeps its line."""
        if source:
            given = Repository(source)
            local = (r for r in self.repositories.values() if not git.is_url(r.source))
            same = (r for r in local if Path(r.source).exists() and r.folder == given.folder)
            self._chosen = next(same, given)
            self.repositories[self._chosen.line] = self._chosen
        if build:
            if self.default is None:
                raise UsageError("--build is for the commits of a repository: name it with --repo.")
            self.default.build = build

    def resolve(self, text: str, *, refresh: bool = True) -> list[Point]:
        """The points of ranges, single points and whole lines, joined by commas."""
        points: list[Point] = []
        for item in map(str.strip, text.split(",")):
            if named := self._revisions(item):
                points += named[0].points(named[1])
                continue
            span = Span.parse(item.removesuffix(_LATEST))
            self.require_line(span.line)
            self._add_tags(span.line)
            found = self.releases.resolve(span, refresh=refresh)
            points += found[-1:] if item.endswith(_LATEST) else found
        return sorted(set(points))

    def require_line(self, name: str) -> None:
        """A package that the results already know is a line wherever they are opened."""
        if name not in self._lines and not self.releases.on(name):
            lines.require_line(name, self._named())
        self._lines.add(name)

    def whole_line(self, text: str) -> str | None:
        """The line of releases that the text names, if it names no range and no revision."""
        with contextlib.suppress(UsageError):
            span = Span.parse(text)
            if ".." not in text and not (span.first or self._revisions(text.strip())):
                return None if text.endswith(_LATEST) else span.line
        return None

    def point(self, text: str) -> Point:
        """A release is taken on trust, so that naming one needs no package index."""
        if named := self._revisions(text.strip()):
            return named[0].point(named[1] or named[0].branch)
        if text.endswith(_LATEST) and (newest := self.resolve(text)):
            return newest[0]
        self.require_line((point := parse_point(text)).line)
        return point

    def affects(self, line: str) -> tuple[str, ...] | None:
        """The libraries that a line changes. None for a repository of kernels."""
        library = self.library(line)
        return lines.get(library).affects if library else None

    def library(self, line: str) -> str | None:
        if not line.endswith("@"):
            return line
        return self.repositories[line].library if line in self.repositories else None

    def stack(self, points: Iterable[Point], python: Path | None = None) -> Stack:
        """Raises Unavailable if a point cannot be had."""
        points = tuple(dict.fromkeys(points))
        tagged = {point: tree for point in points if (tree := self._tree_of_tag(point))}
        released = (point for point in points if not point.commit and point not in tagged)
        stack = stack_with(released, python, self.device)
        found = [self.tree(self.repositories[p.line], p.commit) for p in points if p.commit]
        return replace(stack, points=points, trees=(*found, *tagged.values()))

    def tree(self, repository: Repository, commit: str | None) -> Tree:
        """With no commit, the work tree as it stands."""
        if commit:
            only = bool(repository.header_folders) and not repository.build
            folder = trees.tree_of(repository, commit, headers_only=only)
            return built(repository, folder, f"{repository.line}{commit[:10]}")
        if repository.work_tree is None:
            raise UsageError(f"{repository.source} has no work tree. Name a second revision.")
        return built(repository, repository.work_tree, "the work tree")

    def _revisions(self, text: str) -> tuple[Repository, str] | None:
        """The repository and git's part of the text, unless it names releases."""
        name, at, revisions = re.sub(r"~[0-9a-f]{10}@", "@", text).partition("@")
        if at and line_of(name) in self.repositories and not revisions.startswith("{"):
            return self.repositories[line_of(name)], revisions.replace(f"..{name}@", "..")
        if at and re.fullmatch(r"[\w-]+", name) and not revisions.startswith("{"):
            names = [line[:-1] for line in self.repositories]
            raise UsageError(
                f"No repository is named {name}.{suggest(name, names)} Give it with --repo, or "
                'under "gemmbench": {"repositories": ...} in asv.conf.json.'
            )
        repository, first = self.default, text.removesuffix("^!").strip(".").split("..")[0]
        if repository is None:
            return None
        line = ""
        with contextlib.suppress(UsageError):
            line = Span.parse(text.removesuffix(_LATEST)).line
        # A built-in line comes first, then a revision, and then a package.
        if lines.find(line) and not self._chosen:
            return None
        if repository.find(first):
            return repository, text
        mistyped_release = re.match(r"[a-z][\w-]*(-|==)v?[0-9]+\.", text)
        mistyped_line = suggest(text, lines.names()) and not self._chosen
        if mistyped_release or mistyped_line or (line and self._is_line(line)):
            return None
        return repository, text

    def _is_line(self, name: str) -> bool:
        with contextlib.suppress(UsageError):
            self.require_line(name)
        return name in self._lines

    def _clone_of(self, library: str) -> Repository | None:
        """One from which a release can be made."""
        known = [self._chosen, self.repositories.get(line_of(library))]
        usable = (r for r in known if r and r.library == library)
        return next((r for r in usable if r.header_folders or r.build), None)

    def _add_tags(self, line: str) -> None:
        try:
            clone = self._clone_of(line)
        except Unavailable as reason:  # its URL cannot be reached
            self.releases.cloned.add(line)
            self.releases.note_without_tags(line, reason)
            return
        if clone:
            self.releases.cloned.add(line)
            oldest = parse_point(f"{line}-{lines.get(line).oldest}")
            self.releases.add({p: date for p, (_, date) in clone.releases().items() if p >= oldest})

    def _tree_of_tag(self, point: Point) -> Tree | None:
        clone = None
        with contextlib.suppress(Unavailable):  # the release may still have a wheel
            clone = None if point.commit else self._clone_of(point.line)
        if clone is None or point not in (tags := clone.releases()):
            return None
        with contextlib.suppress(Unavailable):
            if has_a_wheel(point):
                stack_with([point], device=self.device)
                return None
        return self.tree(clone, clone.point(tags[point][0]).commit)


def built(repository: Repository, folder: Path, name: str) -> Tree:
    if repository.build:
        is_work_tree = folder == repository.work_tree
        folder = trees.built(folder, repository.build, is_work_tree=is_work_tree)
    paths = (folder / trees.TARGET, folder / "src", folder / "python", folder)
    # A library of headers puts nothing on the path: its Python packages need builds of their own.
    usable = () if repository.header_folders else tuple(p for p in paths if p.is_dir())
    return Tree(folder, usable, repository.library, repository.work_tree, name)


def _listed(config: dict[str, Any]) -> list[Repository]:
    try:
        listed = msgspec.convert(config.get("gemmbench", {}), _Settings).repositories
    except msgspec.ValidationError:
        raise UsageError(
            'asv.conf.json: write "gemmbench": {"repositories": {"NAME": "PATH"}}.'
        ) from None
    return [_repository(name, given) for name, given in listed.items()]


def _repository(name: str, given: object) -> Repository:
    try:
        entry = msgspec.convert(
            {"url": given} if isinstance(given, str) else given, _RepositorySettings
        )
    except msgspec.ValidationError as error:
        raise UsageError(
            f"asv.conf.json: the repository {name} is a path or URL, or an object with that as "
            f'"url" and perhaps "branch" and "build". {error}.'
        ) from None
    return Repository(entry.url, name, entry.branch, entry.build)
