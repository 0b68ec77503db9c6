"""Listing and fetching a line's releases, from wherever pip is set to get packages."""

import contextlib
import shutil
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from packaging.tags import sys_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.lines import release_point
from gemmbench.stacks.listing import File, Listing, listing_of
from gemmbench.stacks.needs import from_index
from gemmbench.stacks.pip import pip as pip
from gemmbench.support.errors import NoSuchRelease, Unavailable
from gemmbench.support.files import replacing
from gemmbench.support.progress import say

_NEAREST = 2


def listed_releases(line: str) -> dict[Point, str | None]:
    """Final releases that are not yanked, each with its date if the index tells it."""
    listing = _listing(line)
    if not listing.files:
        listing.require_whole()
    for cause in listing.silent:
        say(f"Some {line} releases may be missing, since {cause}.")
    return {
        point: min((file.date for file in files if file.date), default=None)
        for point, files in _files(line).items()
        if any(file.yanked is None for file in files)
    }


def yanked_releases(line: str) -> dict[Point, str]:
    """Those that their makers withdrew, each with the reason, which may be empty."""
    return {
        point: files[0].yanked or ""
        for point, files in _files(line).items()
        if all(file.yanked is not None for file in files)
    }


def offers(point: Point) -> bool:
    return point in _files(point.line)


def require_answer(line: str) -> None:
    """Raises Unavailable if an index was silent, since it may have what the others lack."""
    _listing(line).require_whole()


def nearest(point: Point, releases: Collection[Point]) -> str:
    older = sorted(release for release in releases if release < point)[-_NEAREST:]
    newer = sorted(release for release in releases if release > point)[:_NEAREST]
    return f"The nearest are {', '.join(map(str, older + newer))}."


@contextlib.contextmanager
def fetching(point: Point) -> Iterator[None]:
    """Where a release cannot be had because there is none, names those that there are."""
    try:
        yield
    except Unavailable:
        offered = _files(point.line)
        if point not in offered:
            require_answer(point.line)
        if offered and point not in offered:
            message = f"The package index has no {point} for this Python."
            others = listed_releases(point.line) or offered
            raise NoSuchRelease(f"{message} {nearest(point, others)}") from None
        raise


def _listing(line: str) -> Listing:
    listings = list(map(listing_of, lines.get(line).packages))
    files = [file for listing in listings for file in listing.files]
    return Listing(files, list(dict.fromkeys(s for listing in listings for s in listing.silent)))


def _files(line: str) -> dict[Point, list[File]]:
    files: dict[Point, list[File]] = {}
    for file in _listing(line).files:
        if point := release_point(line, file.version):
            files.setdefault(point, []).append(file)
    return files


def cached_wheels(line: str) -> dict[Point, Path]:
    """The wheels in the cache that this Python can use."""
    usable, wheels = set(sys_tags()), {}
    for path in sorted(cache_dir("wheels").glob("*.whl")):
        try:
            package, version, _, tags = parse_wheel_filename(path.name)
        except InvalidWheelFilename:
            continue
        point = release_point(line, str(version))
        if point and package in lines.get(line).packages and tags & usable:
            wheels[point] = path
    return wheels


def wheel_of(point: Point) -> Path:
    if point not in cached_wheels(point.line):
        download(point)
    wheels = cached_wheels(point.line)
    if point not in wheels:
        raise Unavailable("its wheel does not fit this Python")
    return wheels[point]


def download(point: Point, python: str | None = None) -> None:
    """Into the cache. `python` is another host's version, such as 3.12."""
    line = lines.get(point.line)
    say(f"Fetching {point}")
    options = [] if line.own_environment else ["--no-deps"]
    options += [f"--python-version={python}"] if python else []
    download_into_cache(*options, line.requirement(point))


def download_into_cache(*words: str) -> None:
    """`words` are requirements, and options of `pip download`."""
    options = from_index()
    with tempfile.TemporaryDirectory(dir=cache_dir()) as scratch:
        pip("download", *options, f"--dest={scratch}", *words)
        for wheel in Path(scratch).iterdir():
            with replacing(cache_dir("wheels", wheel.name)) as partial:
                shutil.move(wheel, partial)
