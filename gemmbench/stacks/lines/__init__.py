"""The lines, and how users name them and their points. Each built-in one is a file here."""

import difflib
import functools
import importlib
import importlib.metadata
import pkgutil
import re
import sys
from collections.abc import Iterable
from typing import NamedTuple

from gemmbench.model.point import Point
from gemmbench.stacks.distributions import NAME, canonical, distribution, versions_in
from gemmbench.stacks.lines.line import Line as Line
from gemmbench.stacks.lines.package import PackageLine
from gemmbench.stacks.versions import release_point as release_point
from gemmbench.support.errors import UsageError, suggest

_POINT = rf"({NAME})\s*(?:-|==)\s*v?([0-9].*)"


@functools.cache
def _built_in() -> dict[str, Line]:
    files = (entry.name for entry in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in files)
    found = [module.LINE for module in modules if hasattr(module, "LINE")]
    return {line.name: line for line in sorted(found, key=lambda line: line.place)}


def every() -> list[Line]:
    """The built-in ones, in the order in which they are shown."""
    return list(_built_in().values())


def names() -> list[str]:
    return list(_built_in())


def find(name: str | None) -> Line | None:
    return _built_in().get(name or "")


@functools.cache
def get(name: str) -> Line:
    """A built-in line, or else the line of the package with that name."""
    return find(name) or PackageLine(name=name, package=name)


def parse_point(text: str) -> Point:
    """Of any line, so that stored history can be read. `require_line` is for what users type."""
    match = re.fullmatch(_POINT, text.strip().lower())
    if not match:
        raise UsageError(f"{text!r} is not a release. Write it as cutlass-3.7.0.")
    point = release_point(line_named(match[1]), match[2])
    if point is None:
        raise UsageError(f"{text!r} is not a final release, such as {match[1]}-3.7.0.")
    return point


def line_named(text: str) -> str:
    if not re.fullmatch(NAME, text.strip()):
        raise UsageError(f"{text[:100]!r} is not the name of a line or of a package.")
    name = canonical(text)
    return next((line.name for line in every() if name in line.packages), name)


def line_used(text: object) -> str:
    """For a kernel's `uses=`. The package may be absent, since a release of it can be fetched."""
    if not isinstance(text, str) or not re.fullmatch(NAME, text.strip()):
        raise UsageError(f"uses= takes the names of lines or packages, and not {text!r}.")
    name = line_named(text)
    # A slip in a built-in name would take the kernel off that line in silence.
    alike = [other for other in names() if abs(len(other) - len(name)) < 2]
    if (meant := difflib.get_close_matches(name, alike, 1, 0.8)) and not is_at_hand(name):
        raise UsageError(f"uses={text!r} is no line, and not installed. Did you mean {meant[0]}?")
    return name


def is_at_hand(name: str) -> bool:
    return bool(find(name) or distribution(name))


@functools.cache
def owner_of(name: str) -> str:
    """The installed package that has a module of this name, or else the name itself."""
    owners = {} if is_at_hand(name) else importlib.metadata.packages_distributions()
    found = (packages for module, packages in owners.items() if canonical(module) == name)
    return next((line_named(packages[0]) for packages in found if packages[0]), name)


def require_line(name: str, others: Iterable[str]) -> None:
    """So that a typo installs nothing. `others` are the packages that kernels name."""
    if is_at_hand(name):
        return
    if (owner := owner_of(name)) != name:
        raise UsageError(f"{name} is a module. Name its package, {owner}.")
    seen = names()
    for other in others:  # one at a time, since the last of them cost a worker
        if other == name:
            return
        seen.append(other)
    near = difflib.get_close_matches(name, [*seen, *versions_in(*sys.path)], cutoff=0.8)
    raise UsageError(
        f"{name!r} is not one of the lines: {', '.join(names())}, an installed package, or one in "
        f"a kernel's uses=.{suggest(name, dict.fromkeys(near or seen))}"
    )


class Span(NamedTuple):
    """Releases of one line, with both ends included. An end may be open."""

    line: str
    first: Point | None = None
    last: Point | None = None

    @classmethod
    def parse(cls, text: str) -> "Span":
        text = text.strip().removesuffix("^!")
        if ".." not in text:
            # Some packages' names end as a release does: flash-attn-3.
            if not re.fullmatch(_POINT, text.lower()) or ("=" not in text and is_at_hand(text)):
                return cls(line_named(text))
            point = parse_point(text)
            return cls(point.line, point, point)
        left, right = (end.strip() for end in re.split(r"\.{2,3}", text, maxsplit=1))
        first = parse_point(left) if left else None
        if first and re.match(r"v?[0-9]+(\.|$)", right):
            right = f"{first.line}-{right}"
        if first and canonical(right) == first.line:
            right = ""
        last = parse_point(right) if right or not first else None
        if first and last and first.line != last.line:
            raise UsageError(f"{text!r}: both ends of a range must be on one line.")
        if first and last and first > last:
            raise UsageError(f"{text!r} runs backwards. Write {last}..{first}.")
        return cls(next(end.line for end in (first, last) if end), first, last)

    def __contains__(self, point: object) -> bool:
        if not isinstance(point, Point) or point.line != self.line:
            return False
        return (self.first or point) <= point <= (self.last or point)
