"""Listing and fetching releases. pip does both, so the user's index settings apply."""

import contextlib
import functools
import json
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from packaging.tags import sys_tags
from packaging.utils import InvalidWheelFilename, parse_wheel_filename

from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.lines import release_point
from gemmbench.support.errors import NoSuchRelease, Unavailable
from gemmbench.support.files import replacing
from gemmbench.support.processes import run_tethered
from gemmbench.support.progress import say

_LISTING_SECONDS, _INSTALL_SECONDS = 30, 3600
_NEAREST = 2
_PAGE = r"(?m)^\* (https?://\S+)$"


def pip(*arguments: str, timeout: float = _INSTALL_SECONDS) -> str:
    command = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--no-input", *arguments]
    try:
        done = run_tethered(command, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise Unavailable(f"pip gave no answer in {timeout:g} s") from None
    if done.returncode:
        lines = done.stdout.strip().splitlines() or ["it failed"]
        errors = [line.removeprefix("ERROR: ") for line in lines if line.startswith("ERROR")]
        raise Unavailable(f"pip says: {(errors or lines)[-1][:300]}")
    return done.stdout


def listed_releases(line: str) -> dict[Point, str | None]:
    """Final releases that are not yanked, each with its date if the index tells it."""
    output = _listing(line)
    listing = re.search(r"^Available versions: (.*)$", output, re.MULTILINE)
    points = [release_point(line, text) for text in (listing[1].split(", ") if listing else ())]
    dates: dict[Point | None, str] = {}
    for page in re.findall(_PAGE, output):
        dates |= _upload_dates(line, page)
    return {point: dates.get(point) for point in points if point}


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
        if (offered := _offered(point.line)) and point not in offered:
            message = f"The package index has no {point} for this Python."
            raise NoSuchRelease(f"{message} {nearest(point, offered)}") from None
        raise


@functools.cache
def _offered(line: str) -> set[Point]:
    try:
        return set(listed_releases(line))
    except Unavailable:
        return set()


def pages_of(line: str) -> list[str]:
    """Where the configured indexes list the line's files."""
    return re.findall(_PAGE, _listing(line))


def files_on(page: str) -> list[dict[str, Any]]:
    request = urllib.request.Request(
        page, headers={"Accept": "application/vnd.pypi.simple.v1+json"}
    )
    with urllib.request.urlopen(request, timeout=10) as response:
        return list(json.load(response)["files"])


def _listing(line: str) -> str:
    return pip(
        *("index", "versions", lines.get(line).package, "--ignore-requires-python"),
        *("--retries=0", "--timeout=10", "-vv"),
        timeout=_LISTING_SECONDS,
    )


def _upload_dates(line: str, page: str) -> dict[Point | None, str]:
    """Dates only label the graphs, so an index that will not give them is no error."""
    dates: dict[Point | None, str] = {}
    try:
        for file in files_on(page):
            if file["filename"].endswith(".whl"):
                point, day = (
                    release_point(line, file["filename"].split("-")[1]),
                    file["upload-time"][:10],
                )
                dates[point] = min(day, dates.get(point, day))
    except (OSError, ValueError, KeyError, TypeError):
        return {}
    return dates


def cached_wheels(line: str) -> dict[Point, Path]:
    """The wheels in the cache that this Python can use."""
    usable, wheels = set(sys_tags()), {}
    for path in sorted(cache_dir("wheels").glob("*.whl")):
        try:
            package, version, _, tags = parse_wheel_filename(path.name)
        except InvalidWheelFilename:
            continue
        point = release_point(line, str(version))
        if point and package == lines.get(line).package and tags & usable:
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
    options = ["--only-binary=:all:", f"--find-links={cache_dir('wheels')}"]
    options += [] if line.own_environment else ["--no-deps"]
    options += [f"--python-version={python}"] if python else []
    cache_dir("wheels").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_dir()) as scratch:
        pip("download", *options, f"--dest={scratch}", f"{line.package}=={point.release}")
        for wheel in Path(scratch).iterdir():
            with replacing(cache_dir("wheels", wheel.name)) as partial:
                shutil.move(wheel, partial)
