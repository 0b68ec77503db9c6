"""Lines, the points on them, and how users name both."""

import hashlib
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from gemmbench.errors import UsageError, suggest

_SHORT_HASH = 10


class Line(NamedTuple):
    package: str
    repository: str  # on GitHub, with each release tagged as v1.2.3
    oldest: str  # earlier releases are not listed
    affects: tuple[str, ...]  # the libraries whose kernels a release can change
    device: str | None = None  # where its built-in kernels run, if only on one
    own_environment: bool = False  # too large, and too bound to its dependencies, for an overlay

    @property
    def upstream(self) -> str:
        return f"https://github.com/{self.repository}"


LINES = {
    "cutlass": Line("nvidia-cutlass", "NVIDIA/cutlass", "3.3.0", ("cutlass",)),
    "triton": Line("triton", "triton-lang/triton", "3.0.0", ("triton",)),
    "torch": Line("torch", "pytorch/pytorch", "2.4.0", ("torch", "triton"), own_environment=True),
    "numpy": Line("numpy", "numpy/numpy", "1.24.0", ("numpy",), device="cpu"),
}


@dataclass(frozen=True, order=True)
class Point:
    """A release, or a commit. A line of commits has a name that ends in @, such as cutlass@."""

    line: str
    version: tuple[int, ...]  # of a commit: how many first parents lead to it
    commit: str = ""
    subject: str = field(default="", compare=False, repr=False)
    url: str = field(default="", compare=False, repr=False)  # of the commit's web page

    def __str__(self) -> str:
        return f"{self.line}{'' if self.commit else '-'}{self.release}"

    @property
    def release(self) -> str:
        """The name within its line."""
        return self.commit[:_SHORT_HASH] or ".".join(map(str, self.version))

    @property
    def hash(self) -> str:
        """A release's is from its name alone, so that a new one never moves a stored result."""
        return self.commit or hashlib.sha1(str(self).encode()).hexdigest()

    @classmethod
    def of(cls, line: str, version: str) -> "Point | None":
        """None unless it is a final release. 3.7, 3.7.0 and 3.7.0.0 are one version."""
        # A local part, such as +cpu, names a build and not a release.
        if not (match := re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]{1,9})*)(?:\+.+)?", version.strip())):
            return None
        parts = [*map(int, match[1].split(".")), 0, 0]
        while len(parts) > 3 and parts[-1] == 0:
            parts.pop()
        return cls(line, tuple(parts))

    @classmethod
    def parse(cls, text: str) -> "Point":
        match = re.fullmatch(r"([a-z_-]+?)\s*(?:-|==)\s*v?([0-9].*)", text.strip().lower())
        if not match:
            raise UsageError(f"{text!r} is not a release. Write it as cutlass-3.7.0.")
        point = cls.of(line_named(match[1]), match[2])
        if point is None:
            raise UsageError(f"{text!r} is not a final release, such as {match[1]}-3.7.0.")
        return point


def line_named(text: str) -> str:
    for name, line in LINES.items():
        if text.strip().lower().replace("_", "-") in (name, line.package):
            return name
    raise UsageError(f"{text!r} is not one of the lines: {', '.join(LINES)}.{suggest(text, LINES)}")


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
            point = Point.parse(text)
            return cls(point.line, point, point)
        left, right = (end.strip() for end in re.split(r"\.{2,3}", text, maxsplit=1))
        first = Point.parse(left) if left else None
        if first and re.match("v?[0-9]", right):
            right = f"{first.line}-{right}"
        if first and right == first.line:
            right = ""
        last = Point.parse(right) if right or not first else None
        if first and last and first.line != last.line:
            raise UsageError(f"{text!r}: both ends of a range must be on one line.")
        if first and last and first > last:
            raise UsageError(f"{text!r} runs backwards. Write {last}..{first}.")
        return cls(next(end.line for end in (first, last) if end), first, last)

    def __contains__(self, point: object) -> bool:
        if not isinstance(point, Point) or point.line != self.line:
            return False
        return (self.first or point) <= point <= (self.last or point)
