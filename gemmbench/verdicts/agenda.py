"""Which of a line's points a night measures, and in what order."""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from gemmbench.model.point import Point


class Agenda(NamedTuple):
    urgent: list[Point]  # tonight's verdict rests on these
    backlog: list[Point]


def followed_part(line: Sequence[Point], marks: Iterable[Point | None]) -> list[Point]:
    """From the oldest point that matters here, and at least two, so that one can be held."""
    known = set(marks)
    first = next((index for index, point in enumerate(line) if point in known), len(line))
    return list(line[max(0, min(first, len(line) - 2)) :])


def agenda_of(
    points: Sequence[Point],
    anchors: Iterable[Point],
    lacking: Collection[Point],
    done_elsewhere: Collection[Point],
) -> Agenda:
    """Newest first. History that an earlier stack holds is not measured again, but for anchors."""
    urgent = [point for point in dict.fromkeys([*points[-1:], *anchors]) if point in lacking]
    backlog = [p for p in reversed(points) if p in lacking and p not in done_elsewhere]
    return Agenda(urgent, [point for point in backlog if point not in urgent])


def in_turns(lines: Iterable[Sequence[Point]]) -> list[Point]:
    """So that one long line does not starve the others."""
    return [point for point in chain(*zip_longest(*lines)) if point]
