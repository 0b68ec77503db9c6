"""Shapes and problems, and the ones that are tracked by default."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from gemmbench.support.errors import UsageError, suggest

DISTRIBUTIONS = ("normal", "uniform", "outliers")
LAYOUTS = ("nn", "nt", "tn", "tt")  # of A and B: n is row-major, and t column-major
INDEX_LIMIT = 2**31  # from this many elements, a 32-bit index wraps
LARGEST_DIMENSION = INDEX_LIMIT - 1
USUAL_COUNT = 8  # of batches or groups, for a shape that gives none

_SIZE, _BY = r"\s*[0-9]{1,18}\s*", "[x×*]"
_PROBLEM = re.compile(
    rf"(?:(?P<count>{_SIZE}){_BY})?(?:(?P<m>{_SIZE})|\s*\((?P<groups>{_SIZE}(?:\+{_SIZE})*)\)\s*)"
    rf"{_BY}(?P<n>{_SIZE}){_BY}(?P<k>{_SIZE})(?P<words>(?:-\w+)*)"
)


@dataclass(frozen=True, order=True)
class Shape:
    """It unpacks to M, N and K. With groups, M is the rows in all."""

    m: int
    n: int
    k: int
    count: int = 0  # of batches or groups, and 0 for a shape of three parts
    skewed: bool = False  # its groups are uneven
    groups: tuple[int, ...] = ()  # each group's rows, where they are given one by one

    def __str__(self) -> str:
        rows = f"({'+'.join(map(str, self.groups))})" if self.groups else self.m
        count = f"{self.count}x" if self.count else ""
        return f"{count}{rows}x{self.n}x{self.k}{'-skewed' * self.skewed}"

    def __iter__(self) -> Iterator[int]:
        return iter((self.m, self.n, self.k))

    @property
    def flops(self) -> int:
        """Of one batch."""
        return 2 * self.m * self.n * self.k

    def resized(self, **sizes: int) -> "Shape":
        """With another m, n, k or count. Groups that no longer add up become even."""
        new = replace(self, **sizes)  # type: ignore[arg-type]
        return new if (new.m, new.count) == (self.m, self.count) else replace(new, groups=())

    def grouped(self, *rows: int) -> "Shape":
        return Shape(sum(rows), self.n, self.k, len(rows), groups=rows)

    def rounded_up(self, multiples: tuple[int, ...]) -> "Shape":
        m, n, k = (-(-size // step) * step for size, step in zip(self, multiples, strict=True))
        return self.resized(m=m, n=n, k=k)


class Problem(NamedTuple):
    """The part of a problem that every kernel shares. Dtypes and layouts come from the kernel."""

    shape: Shape
    distribution: str = "normal"
    layouts: str = ""  # one of LAYOUTS, where a workload's product sets them and not the kernel

    def __str__(self) -> str:
        sizes, _, skewed = str(self.shape).partition("-")
        distribution = "" if self.distribution == "normal" else self.distribution
        return "-".join(filter(None, (sizes, distribution, skewed, self.layouts)))

    @classmethod
    def parse(cls, text: str) -> "Problem":
        match = _PROBLEM.fullmatch(text.strip().lower())
        if not match:
            raise UsageError(
                f"{text!r} is not a shape. Write MxNxK, such as 128x2048x2048, with any count of "
                "batches or groups in front."
            )
        words = match["words"].split("-")[1:]
        groups = tuple(map(int, match["groups"].split("+"))) if match["groups"] else ()
        m, n, k = int(match["m"] or sum(groups)), int(match["n"]), int(match["k"])
        shape = Shape(m, n, k, int(match["count"] or len(groups)), "skewed" in words, groups)
        if not all(1 <= size <= LARGEST_DIMENSION for size in (*shape, int(match["count"] or 1))):
            sizes = "its count, M, N and K" if match["count"] else "M, N and K"
            raise UsageError(f"{text!r}: {sizes} must be from 1 to {LARGEST_DIMENSION}.")
        if groups and (shape.skewed or len(groups) != shape.count):
            raise UsageError(f"{text!r}: give the rows of each group, as in 3x(67+0+5)x64x64.")
        layouts = words.pop() if words and words[-1] in LAYOUTS else ""
        distribution = "-".join(word for word in words if word != "skewed") or "normal"
        if distribution not in DISTRIBUTIONS:
            raise UsageError(
                f"{text!r}: inputs are one of {', '.join(DISTRIBUTIONS)}, and groups may be skewed."
                + suggest(distribution, (*DISTRIBUTIONS, "skewed"))
            )
        return cls(shape, distribution, layouts)


def parse_problems(*texts: str) -> tuple[Problem, ...]:
    return tuple(dict.fromkeys(map(Problem.parse, texts)))


DEFAULT_PROBLEMS = {
    "cuda": parse_problems(
        "1024x1024x1024",
        "1024x1024x1024-uniform",
        "4096x4096x4096",
        "1001x1040x1152",  # ragged, but aligned enough for TMA and INT4 groups
        "999x1001x1003",  # aligned for nothing
        "16x8192x8192-outliers",  # decode
        "128x2048x2048",  # batched decode
        "2048x14336x4096-outliers",  # prefill, through an 8B model's MLP
    ),
    "cpu": parse_problems(
        "256x256x256",
        "256x256x256-uniform",
        "127x129x255",
        "256x192x512",
        "8x512x512-outliers",
    ),
}
# For kernels with a leading axis, by that axis and the device.
COUNTED_PROBLEMS = {
    ("batch", "cuda"): parse_problems(
        "8x1024x1024x1024",
        "16x1024x1024x128",  # attention's scores
        "64x1x2048x128",  # the same, while decoding
        "7x333x520x264",  # ragged, but aligned enough for TMA
    ),
    ("groups", "cuda"): parse_problems(
        "8x4096x4096x4096",
        "8x4096x4096x4096-skewed",
        "32x256x1536x2048-skewed",  # small experts, while decoding
        "7x1001x1040x1152-skewed",
    ),
    ("batch", "cpu"): parse_problems("4x128x128x128", "3x67x129x255"),
    ("groups", "cpu"): parse_problems(
        "4x256x128x256", "4x256x128x256-skewed", "5x67x129x255-skewed"
    ),
}
