"""The lines, one in each file here, and how users name them and their points."""

import functools
import importlib
import pkgutil
import re
from typing import NamedTuple

from gemmbench.model.point import Point
from gemmbench.stacks.lines.line import Line as Line
from gemmbench.stacks.versions import release_point as release_point
from gemmbench.support.errors import UsageError, suggest


@functools.cache
def _built_in() -> dict[str, Line]:
    files = (entry.name for entry in pkgutil.iter_modules(__path__))
    modules = (importlib.import_module(f"{__name__}.{name}") for name in files)
    found = [module.LINE for module in modules if hasattr(module, "LINE")]
    return {line.name: line for line in sorted(found, key=lambda line: line.place)}


def every() -> list[Line]:
    """In the order in which they are shown."""
    return list(_built_in().values())


def names() -> list[str]:
    return list(_built_in())


def find(name: str | None) -> Line | None:
    return _built_in().get(name or "")


def get(name: str) -> Line:
    """For a name that is known to be a line's."""
    return _built_in()[name]


def parse_point(text: str) -> Point:
    match = re.fullmatch(r"([a-z_-]+?)\s*(?:-|==)\s*v?([0-9].*)", text.strip().lower())
    if not match:
        raise UsageError(f"{text!r} is not a release. Write it as cutlass-3.7.0.")
    point = release_point(line_named(match[1]), match[2])
    if point is None:
        raise UsageError(f"{text!r} is not a final release, such as {match[1]}-3.7.0.")
    return point


def line_named(text: str) -> str:
    for line in every():
        if text.strip().lower().replace("_", "-") in (line.name, line.package):
            return line.name
    raise UsageError(
        f"{text!r} is not one of the lines: {', '.join(names())}.{suggest(text, names())}"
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
            if not any(character.isdigit() for character in text):
                return cls(line_named(text))
            point = parse_point(text)
            return cls(point.line, point, point)
        left, right = (end.strip() for end in re.split(r"\.{2,3}", text, maxsplit=1))
        first = parse_point(left) if left else None
        if first and re.match("v?[0-9]", right):
            right = f"{first.line}-{right}"
        if first and right == first.line:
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
