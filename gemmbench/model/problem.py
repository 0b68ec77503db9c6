"""Shapes and problems, and the ones that are tracked by default."""

import re
from typing import NamedTuple

from gemmbench.support.errors import UsageError, suggest

DISTRIBUTIONS = ("normal", "uniform", "outliers")
INDEX_LIMIT = 2**31  # from this many elements, a 32-bit index wraps
LARGEST_DIMENSION = INDEX_LIMIT - 1


class Shape(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k

    def rounded_up(self, multiples: tuple[int, ...]) -> "Shape":
        return Shape(*(-(-size // step) * step for size, step in zip(self, multiples, strict=True)))


class Problem(NamedTuple):
    """The part of a problem that every kernel shares. Dtypes and layouts come from the kernel."""

    shape: Shape
    distribution: str = "normal"

    def __str__(self) -> str:
        plain = self.distribution == "normal"
        return str(self.shape) if plain else f"{self.shape}-{self.distribution}"

    @classmethod
    def parse(cls, text: str) -> "Problem":
        size = r"\s*([0-9]{1,18})\s*"
        match = re.fullmatch(rf"{size}[x×*]{size}[x×*]{size}(?:-(\w+))?", text.strip().lower())
        if not match:
            raise UsageError(f"{text!r} is not a shape. Write MxNxK, such as 128x2048x2048.")
        shape = Shape(*map(int, match.groups()[:3]))
        if not all(1 <= size <= LARGEST_DIMENSION for size in shape):
            raise UsageError(f"{text!r}: M, N and K must be from 1 to {LARGEST_DIMENSION}.")
        distribution = match[4] or "normal"
        if distribution not in DISTRIBUTIONS:
            raise UsageError(
                f"{text!r}: inputs are one of {', '.join(DISTRIBUTIONS)}."
                + suggest(distribution, DISTRIBUTIONS)
            )
        return cls(shape, distribution)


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
