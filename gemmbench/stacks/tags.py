"""Releases that exist only as git tags. Each is fetched alone: one commit, and only its headers."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from gemmbench.model.point import Point
from gemmbench.stacks import git, lines
from gemmbench.stacks.cache import cache_dir, finished_in, made_once
from gemmbench.stacks.cutlass import RELEASE_FILE
from gemmbench.stacks.versions import release_point
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.support.progress import say
from gemmbench.support.secrets import without_credentials

_LISTING_SECONDS, _FETCHING_SECONDS = 30, 900
_FOLDER = "tags"
_listings: dict[str, str | Unavailable] = {}  # by URL, so that a silent one is waited for once


def source_of(line: str) -> str:
    """A URL or a path. Empty for a line with no such releases, or where they are turned off."""
    found = lines.get(line)
    source = os.environ.get(found.tags_variable, found.upstream) if found.tags_variable else ""
    return source if not source or git.is_url(source) else str(Path(source).expanduser().absolute())


def listed(line: str) -> dict[Point, str]:
    """Each release with its tag. Raises Unavailable."""
    if not (source := source_of(line)):
        return {}
    if source not in _listings:
        try:
            command = ("ls-remote", "--tags", "--refs", "--", source)
            _listings[source] = git.within(_LISTING_SECONDS, Path(), *command)
        except (git.GitError, UsageError) as error:
            _listings[source] = Unavailable(
                f"{without_credentials(source)} cannot be reached ({str(error).rstrip('.')}). "
                f"{lines.get(line).tags_variable} names another copy"
            )
    if isinstance(listing := _listings[source], Unavailable):
        raise listing
    names = re.findall(r"\trefs/tags/(v?[0-9.]+)$", listing, re.MULTILINE)
    return {point: tag for tag in names if (point := release_point(line, tag))}


def dates(line: str, wanted: Mapping[Point, str]) -> dict[Point, str]:
    """The day on which each of these tags was made. Empty if the source will not say."""
    source, refs = source_of(line), {point: f"refs/tags/{tag}" for point, tag in wanted.items()}
    if not refs:
        return {}
    days = (
        _fetch_dates(source, refs.values()) if git.is_url(source) else git.tag_dates(Path(source))
    )
    return {point: days[ref] for point, ref in refs.items() if ref in days}


def _fetch_dates(url: str, refs: Iterable[str]) -> dict[str, str]:
    """A listing has no dates, so the tags' commits are fetched, without their files."""
    fetch = ("fetch", "--quiet", "--depth=1", "--filter=tree:0", "--", url)
    with tempfile.TemporaryDirectory() as scratch:
        with contextlib.suppress(git.GitError):
            git.git(Path(scratch), "init", "--quiet", "--bare")
            git.within(_LISTING_SECONDS, Path(scratch), *fetch, *(f"{ref}:{ref}" for ref in refs))
        return git.tag_dates(Path(scratch))


def cached(line: str) -> dict[Point, Path]:
    folders = finished_in(_FOLDER, f"{line}-[0-9]*")
    points = {folder: release_point(line, folder.name[len(line) + 1 :]) for folder in folders}
    return {point: folder for folder, point in points.items() if point}


def headers_of(point: Point) -> Path:
    """For a release that is listed or cached. Raises Unavailable."""

    def fill(folder: Path) -> None:
        source, tag = source_of(point.line), listed(point.line)[point]
        say(f"Fetching the headers of {tag} from {without_credentials(source)}")
        wanted = [f"/{name}" for name in lines.get(point.line).header_folders]
        # From a folder nothing is copied. From a URL, files come only when they are checked out.
        little = ["--depth=1", "--filter=blob:none"] if git.is_url(source) else ["--shared"]
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_dir()) as scratch:
            clone = Path(scratch, "clone")
            options = ["--quiet", "--no-checkout", f"--branch={tag}", *little]
            try:
                git.within(_FETCHING_SECONDS, Path(), "clone", *options, "--", source, str(clone))
                git.git(clone, "sparse-checkout", "set", "--no-cone", *wanted)
                git.within(_FETCHING_SECONDS, clone, "read-tree", "-mu", "HEAD")
            except git.GitError as error:
                raise Unavailable(f"its tag, {tag}, cannot be fetched: {error}") from None
            if lines.get(point.line).locate(clone) is None:
                raise Unavailable(f"its tag, {tag}, holds no headers")
            shutil.rmtree(clone / ".git")
            (clone / RELEASE_FILE).write_text(point.release, encoding="utf-8")
            shutil.move(clone, folder)

    return made_once(cache_dir(_FOLDER, str(point)), fill)
