"""Where a kernel's output changed in its bits and stayed as accurate. A note, never an alarm."""

from itertools import pairwise
from typing import NamedTuple

from gemmbench.model.point import Point
from gemmbench.verdicts.accuracy import error_grew
from gemmbench.verdicts.history import Curve


class BitChange(NamedTuple):
    kernel: str
    before: Point
    after: Point
    problems: list[str]


def bit_changes_of(curve: Curve) -> list[BitChange]:
    """Stored points share a seed, so digests compare. A non-deterministic kernel has none."""
    found: dict[tuple[Point, Point, str], list[str]] = {}
    for kernel, problems in curve.kernels.items():
        for problem, series in problems.items():
            known = ((point, m) for point, m in series if m.digest or m.wrong)
            for (before, old), (after, new) in pairwise(known):
                if old.digest == new.digest or not old.status == new.status == "pass":
                    continue
                if not (error_grew(old, new) or error_grew(new, old)):
                    found.setdefault((after, before, kernel), []).append(problem)
    return [
        BitChange(kernel, before, after, problems)
        for (after, before, kernel), problems in sorted(found.items())
    ]
