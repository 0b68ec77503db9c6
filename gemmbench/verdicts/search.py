"""Finding where a row of points turns from good to bad, when some of them cannot tell.

Points are numbered from 0. "Good" means like the first, and "bad" like the last.
"""

from collections import deque
from collections.abc import Mapping
from typing import Literal

Mark = Literal["good", "bad", "unknown"]
Marks = Mapping[int, Mark]
_LONGEST_STRETCH_BITS = 20


def bracket(marks: Marks) -> tuple[int, int]:
    """The first bad point, and the last good one before it. Both ends must be marked."""
    bad = min(index for index, mark in marks.items() if mark == "bad")
    return max(index for index, mark in marks.items() if mark == "good" and index < bad), bad


def next_point(marks: Marks) -> int | None:
    """None once every point inside the bracket has been tried."""
    good, bad = bracket(marks)
    unknown = [index for index in marks if good < index < bad]
    # Points that cannot tell come in stretches, and each one met suggests a longer stretch.
    stretch = 2 ** min(len(unknown) - 1, _LONGEST_STRETCH_BITS)

    def worth(index: int) -> float:
        """The points that it is sure to rule out, by the chance that it can tell."""
        distance = min((abs(index - other) for other in unknown), default=None)
        chance = 1 if distance is None else distance / (distance + stretch)
        return min(index - good, bad - index) * chance

    return max((i for i in range(good, bad) if i not in marks), key=worth, default=None)


def steps_left(marks: Marks) -> int:
    """If every point from now on can tell."""
    good, bad = bracket(marks)
    return sum(index not in marks for index in range(good, bad)).bit_length()


def likely_points(marks: Marks, count: int) -> list[int]:
    """The next point, and those that its outcomes lead to, nearest in the future first."""
    found: list[int] = []
    futures = deque([dict(marks)])
    outcomes: tuple[Mark, ...] = ("good", "bad")
    while futures and len(found) < count:
        if (index := next_point(future := futures.popleft())) is not None:
            found.append(index)
            futures += (future | {index: mark} for mark in outcomes)
    return found
