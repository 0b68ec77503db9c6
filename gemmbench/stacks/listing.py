"""What the indexes and folders that pip is set to use offer of a package.

Indexes are read through the simple repository API, in its JSON or its HTML form.
"""

import contextlib
import email
import functools
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

import msgspec
from packaging.requirements import Requirement
from packaging.tags import Tag, sys_tags
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename

from gemmbench.stacks import pip
from gemmbench.stacks.index_client import NoAnswer, get, indexes
from gemmbench.support.errors import Unavailable
from gemmbench.support.secrets import hosts_only


@dataclass(frozen=True)
class File:
    name: str
    version: str  # with any local part, as in 2.11.0+cu130
    url: str = field(repr=False)  # it may hold a token
    date: str | None = None
    yanked: str | None = None  # the reason, which may be empty
    size: int | None = None


class Listing(NamedTuple):
    files: list[File]  # the wheels that fit this Python, and source archives
    silent: list[str]  # what went wrong with each index that did not answer

    def require_whole(self) -> None:
        """Asked before saying that something is not there."""
        if self.silent:
            raise Unavailable("; ".join(self.silent))


class _Entry(msgspec.Struct, rename="kebab"):
    filename: str
    url: str
    upload_time: str | None = None
    yanked: bool | str | None = False
    size: int | None = None


class _Page(msgspec.Struct):
    files: list[_Entry]


def listing_of(package: str) -> Listing:
    """With no files and no silent index, there is no such package."""
    return _listing(canonicalize_name(package), tuple(pip.settings().items()))


def wheels_in(folder: Path, package: str) -> list[File]:
    """Those of the package that fit this Python."""
    entries = (entry for path in sorted(folder.glob("*.whl")) for entry in _in_file(path))
    return list(filter(None, (_file(package, entry) for entry in entries)))


@functools.cache
def requirements_of(wheel: File) -> list[Requirement] | None:
    """What a wheel needs, if that can be learnt without downloading it."""
    with contextlib.suppress(NoAnswer, OSError, ValueError, zipfile.BadZipFile):
        if path := _local(wheel.url):
            with zipfile.ZipFile(path) as archive:
                names = [n for n in archive.namelist() if n.endswith(".dist-info/METADATA")]
                metadata = archive.read(min(names, key=len))
        else:
            parts = urlsplit(wheel.url)
            metadata = get(parts._replace(path=f"{parts.path}.metadata").geturl()).content
        headers = email.message_from_bytes(metadata)
        if "Name" in headers:
            return list(map(Requirement, headers.get_all("Requires-Dist") or []))
    return None


@functools.cache
def _listing(package: str, settings: tuple[tuple[str, str], ...]) -> Listing:
    given = dict(settings)
    pages = [f"{index.rstrip('/')}/{package}/" for index in indexes(given)]
    sources = [(page, True) for page in pages]
    sources += [(place, False) for place in given.get("find-links", "").split()]
    with ThreadPoolExecutor() as pool:
        answers = [pool.submit(_entries, *source) for source in sources]
    files: list[File] = []
    failures = []
    for (place, _), answer in zip(sources, answers, strict=True):
        try:
            files += filter(None, (_file(package, entry) for entry in answer.result()))
        except (NoAnswer, OSError, ValueError) as cause:
            failures.append((place, cause))
    silent = [
        hosts_only(f"the package index at {place} did not answer ({cause})")
        for place, cause in failures
        # An index in a public bucket, such as PyTorch's, says 403 of a package that it lacks.
        if not (files and getattr(cause, "status", None) == 403 and "@" not in place)
    ]
    return Listing(files, silent)


def _entries(place: str, is_index: bool) -> list[_Entry]:
    """On an index's page for one package, or in what `find-links` names."""
    if path := _local(place):
        if is_index and not path.parent.is_dir():
            raise NoAnswer("there is no such folder")
        inside = sorted(path.iterdir()) if path.is_dir() else [path]
        files = [path / "index.html"] if is_index else inside
        return [entry for file in files if file.is_file() for entry in _in_file(file)]
    if place.endswith((".whl", ".tar.gz", ".zip")):
        return [_Entry(_name_in(place), place)]
    try:
        response = get(place)
    except NoAnswer as cause:
        if cause.status == 404:
            return []
        raise
    kind, base = response.headers.get("Content-Type", "").lower(), str(response.url)
    if "html" in kind:
        entries = _anchors(response.text, base)
        if not entries and "<form" in response.text.lower():
            raise NoAnswer("it sent a form, perhaps to sign in")
        return entries
    try:
        entries = msgspec.json.decode(response.content, type=_Page).files
    except msgspec.DecodeError:
        raise NoAnswer("it sent something other than a list of files") from None
    return [msgspec.structs.replace(entry, url=urljoin(base, entry.url)) for entry in entries]


def _in_file(path: Path) -> list[_Entry]:
    if path.suffix in (".html", ".htm"):
        return _anchors(path.read_text(encoding="utf-8", errors="replace"), path.as_uri())
    return [_Entry(path.name, path.as_uri(), size=path.stat().st_size)]


def _anchors(html: str, base: str) -> list[_Entry]:
    from unearth.collector import IndexHTMLParser

    parser = IndexHTMLParser()
    parser.feed(html)
    return [
        _Entry(
            _name_in(href),
            urljoin(parser.base_url or base, href),
            anchor.get("data-upload-time"),
            anchor.get("data-yanked") or "data-yanked" in anchor,
        )
        for anchor in parser.anchors
        if (href := anchor.get("href"))
    ]


def _name_in(url: str) -> str:
    return unquote(urlsplit(url).path).rpartition("/")[2]


def _local(place: str) -> Path | None:
    parts = urlsplit(place)
    if parts.scheme == "file":
        return Path(unquote(parts.path))
    return None if parts.netloc else Path(place).expanduser().absolute()


def _file(package: str, entry: _Entry) -> File | None:
    try:
        if entry.filename.endswith(".whl"):
            name, version, _, tags = parse_wheel_filename(entry.filename)
            if tags.isdisjoint(_usable_tags()):
                return None
        else:
            name, version = parse_sdist_filename(entry.filename)
    except ValueError:
        return None
    if name != package:
        return None
    date = entry.upload_time[:10] if entry.upload_time else None
    yanked = "" if entry.yanked is True else entry.yanked or None
    return File(entry.filename, str(version), entry.url, date, yanked, entry.size)


@functools.cache
def _usable_tags() -> frozenset[Tag]:
    return frozenset(sys_tags())
