"""How much a release and its pinned dependencies weigh, asked before any is fetched."""

import email
import urllib.parse
import urllib.request
from typing import Any

from packaging.requirements import Requirement
from packaging.tags import sys_tags
from packaging.utils import canonicalize_name, parse_wheel_filename

from gemmbench.model.point import Point
from gemmbench.stacks import index, lines
from gemmbench.support.errors import Unavailable


def download_size(point: Point) -> str:
    """In words, as far as the index will say. What is not pinned is small, and left out."""
    package = lines.get(point.line).package
    sizes: dict[str, int] = {}
    try:
        root = index.pages_of(point.line)[0].rstrip("/").rpartition("/")[0]
        waiting = [Requirement(f"{package}=={point.release}")]
        while waiting:
            wanted = waiting.pop()
            name = canonicalize_name(wanted.name)
            if name not in sizes:
                page = f"{root}/{name}/"
                wheel = _newest_wheel(page, wanted)
                sizes[name] = int(wheel["size"])
                if name == package or wanted.extras:
                    waiting += _pinned(urllib.parse.urljoin(page, wheel["url"]), wanted)
    except (Unavailable, OSError, ValueError, LookupError, TypeError):
        known = f"{sizes[package] / 1e6:,.0f} MB, and " if package in sizes else ""
        return f"{known}several GB of libraries for a CUDA build"
    return f"up to {sum(sizes.values()) / 1e9:.1f} GB"


def _newest_wheel(page: str, wanted: Requirement) -> dict[str, Any]:
    usable, fitting = set(sys_tags()), {}
    for file in index.files_on(page):
        if file["filename"].endswith(".whl"):
            _, version, _, tags = parse_wheel_filename(file["filename"])
            if tags & usable and version in wanted.specifier:
                fitting[version] = file
    return fitting[max(fitting)]


def _pinned(wheel_url: str, wanted: Requirement) -> list[Requirement]:
    with urllib.request.urlopen(f"{wheel_url.partition('#')[0]}.metadata", timeout=10) as response:
        listed = email.message_from_bytes(response.read()).get_all("Requires-Dist") or []
    return [
        needed
        for needed in map(Requirement, listed)
        if any(part.operator in ("==", "~=") for part in needed.specifier)
        and any(
            needed.marker is None or needed.marker.evaluate({"extra": extra})
            for extra in ("", *wanted.extras)
        )
    ]
