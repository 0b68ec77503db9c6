"""Finding where a row of points turns from good to bad, when some of them cannot tell.

Points are numbered from 0. "Good" means like the first, and "bad" like the last.
"""

import itertools
from collections.abc import Mapping
from typing import Literal

Mark = Literal["good", "bad", "unknown"]
Marks = Mapping[int, Mark]


def bracket(marks: Marks) -> tuple[int, int]:
    """The first bad point, and the last good one before it. Both ends must be marked."""
    bad = min(index for index, mark in marks.items() if mark == "bad")
    return max(index for index, mark in marks.items() if mark == "good" and index < bad), bad


def next_point(marks: Marks) -> int | None:
    """None once every point inside the bracket has been tried."""
    good, bad = bracket(marks)
    tried = sorted(index for index in marks if good <= index <= bad)
    gaps = [(left, right) for left, right in itertools.pairwise(tried) if right - left > 1]
    # Points that cannot tell come in stretches, so a gap between two of them is tried last.
    outer = [gap for gap in gaps if good in gap or bad in gap]
    if not gaps:
        return None
    left, right = max(outer or gaps, key=lambda gap: gap[1] - gap[0])
    return (left + right) // 2


def steps_left(marks: Marks) -> int:
    """If every point from now on can tell."""
    good, bad = bracket(marks)
    return sum(index not in marks for index in range(good, bad)).bit_length()


def likely_points(marks: Marks, depth: int) -> list[int]:
    """The next point, and those that its outcomes lead to, nearest in the future first."""
    found: list[int] = []
    futures = [dict(marks)]
    for _ in range(depth):
        chosen = [(future, next_point(future)) for future in futures]
        found += [index for _, index in chosen if index is not None]
        outcomes: tuple[Mark, ...] = ("good", "bad")
        futures = [f | {i: mark} for f, i in chosen if i is not None for mark in outcomes]
    return list(dict.fromkeys(found))
