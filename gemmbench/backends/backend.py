"""What a backend offers. Each is a file here, or a folder's kernels.py, that defines BACKEND.

Any process lists the kernels, so a backend imports torch and its own library only in functions.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from gemmbench import formats
from gemmbench.kernels.kernel import Kernel
from gemmbench.model.measurement import Tile
from gemmbench.stacks.builds import Build

# The tiles that `gemmbench tune` tries: for each class of shape, or under ANY_SHAPE for a rule.
Candidates = Mapping[str, Sequence[Tile]]
ANY_SHAPE = "any"


class Reproducer(NamedTuple):
    """A kernel written out as plain Python, for people who do not have gemmbench.

    `code` defines bind(*inputs, out), which returns a function that makes the call and returns
    its result. The script around it has imported os, sys and torch, and HERE is its folder.
    """

    code: str
    files: Mapping[str, str] = {}  # that go beside the script, by name
    packed: bool = False  # whether the inputs are saved after the kernel's `prepare`
    usage: str = ""  # a sentence for the report, if the script needs more than to be run


# It is given the tile, and the kernel's build if nvcc makes it.
WriteReproducer = Callable[[Tile, Build | None], Reproducer]


@dataclass(frozen=True)
class BuiltIn(Kernel):
    """Candidates and the reproducer are no part of the fingerprint, so an edit ends no curve."""

    first_tile: Tile | None = None  # what tiles.choose gives until tiles.json has a row for it
    candidates: Candidates = field(default_factory=dict)
    for_decoding: bool = False  # so its rule is fitted on a few rows by many weights
    reproducer: WriteReproducer | None = None
    slowness: Callable[[Tile], int] = lambda tile: 0  # of its build: see Build.slowness

    @classmethod
    def of(cls, kernel: Kernel, **more: Any) -> "BuiltIn":
        return cls(**{part.name: getattr(kernel, part.name) for part in fields(kernel)} | more)


class Backend(NamedTuple):
    kernels: Sequence[BuiltIn]
    place: int = 100  # in listings, lowest first


def elements_in(size: int, dtype: str) -> int:
    """How many values of this type fill `size` bytes."""
    return size // formats.number(dtype).size
