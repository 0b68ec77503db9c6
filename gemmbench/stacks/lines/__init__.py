"""Lines, the points on them, and how users name both."""

import re
from typing import NamedTuple

from gemmbench.model.point import Point
from gemmbench.support.errors import UsageError, suggest


class Line(NamedTuple):
    name: str
    package: str
    repository: str  # on GitHub, with each release tagged as v1.2.3
    oldest: str  # earlier releases are not listed
    affects: tuple[str, ...]  # the libraries whose kernels a release can change
    device: str | None = None  # where its built-in kernels run, if only on one
    own_environment: bool = False  # too large, and too bound to its dependencies, for an overlay

    @property
    def upstream(self) -> str:
        return f"https://github.com/{self.repository}"


_BUILT_IN = {
    "cutlass": Line("cutlass", "nvidia-cutlass", "NVIDIA/cutlass", "3.3.0", ("cutlass",)),
    "triton": Line("triton", "triton", "triton-lang/triton", "3.0.0", ("triton",)),
    "torch": Line(
        "torch", "torch", "pytorch/pytorch", "2.4.0", ("torch", "triton"), own_environment=True
    ),
    "numpy": Line("numpy", "numpy", "numpy/numpy", "1.24.0", ("numpy",), device="cpu"),
}


def names() -> list[str]:
    """Of the built-in lines, in the order in which they are shown."""
    return list(_BUILT_IN)


def find(name: str | None) -> Line | None:
    return _BUILT_IN.get(name or "")


def get(name: str) -> Line:
    """For a name that is known to be a line's."""
    return _BUILT_IN[name]


def release_point(line: str, version: str) -> Point | None:
    """None unless it is a final release. 3.7, 3.7.0 and 3.7.0.0 are one version."""
    # A local part, such as +cpu, names a build and not a release.
    if not (match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})*)(?:\+.+)?", version.strip())):
        return None
    parts = [*map(int, match[1].split(".")), 0, 0]
    while len(parts) > 3 and parts[-1] == 0:
        parts.pop()
    return Point(line, tuple(parts))


def parse_point(text: str) -> Point:
    match = re.fullmatch(r"([a-z_-]+?)\s*(?:-|==)\s*v?([0-9].*)", text.strip().lower())
    if not match:
        raise UsageError(f"{text!r} is not a release. Write it as cutlass-3.7.0.")
    point = release_point(line_named(match[1]), match[2])
    if point is None:
        raise UsageError(f"{text!r} is not a final release, such as {match[1]}-3.7.0.")
    return point


def line_named(text: str) -> str:
    for name, line in _BUILT_IN.items():
        if text.strip().lower().replace("_", "-") in (name, line.package):
            return name
    raise UsageError(
        f"{text!r} is not one of the lines: {', '.join(_BUILT_IN)}.{suggest(text, _BUILT_IN)}"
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
