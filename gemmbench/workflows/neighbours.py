"""Going back to two stored points of a curve, to run some of their cases on both at once."""

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from gemmbench.model.history import Place, Stored, curve_id
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.progress import plain, say
from gemmbench.verdicts.history import Curve, curves_of
from gemmbench.worker.client import Options
from gemmbench.worker.runner import Runner
from gemmbench.workflows.jobs.points import PointJobs
from gemmbench.workflows.project import Project

CaseKey = tuple[str, str, str]
_Reply = TypeVar("_Reply")
_CANNOT_RUN = (Unavailable, BrokenStack, UsageError)


class Neighbours(NamedTuple):
    old: Place
    new: Place
    keys: frozenset[CaseKey]

    def __str__(self) -> str:
        return f"{self.new.point} beside {self.old.point}"

    def runners(self, project: Project) -> Iterator[tuple[list[Case], Runner, Runner]]:
        """For each suite, since each has its own kernels file. The caller starts and ends them."""
        old, new, waiting = self.old.point, self.new.point, set(self.keys)
        if project.place(new) != self.new:
            raise BrokenStack("this host is of another machine or stack than their curve")
        for suite in project.suites:
            if cases := [case for case in project.cases(new.line, suite) if case.key in waiting]:
                waiting -= {case.key for case in cases}
                timeout = project.request.timeout
                options = Options(project.device_of(new.line), suite.kernels_file, timeout)
                yield (
                    cases,
                    Runner(project.stack(old), options),
                    Runner(project.stack(new), options),
                )


@dataclass(frozen=True)
class Revisit:
    """Of the steps that start or end at `places`. Only jobs are cut off at the deadline."""

    project: Project
    places: Sequence[Place]
    keys: set[CaseKey]
    jobs: PointJobs | None = None
    deadline: float = math.inf

    def neighbours(
        self,
        records: list[Stored],
        steps_of: Callable[[Curve], Iterable[tuple[Point, Point, Measurement]]],
    ) -> list[Neighbours]:
        """Newest first. Both among the places, and among all the points that are stored."""
        named: dict[tuple[str, str, str], set[Point]] = {}
        for place in self.places:
            named.setdefault(_curve_key(place), set()).add(place.point)
        by_curve: dict[tuple[str, str, str], list[Stored]] = {key: [] for key in named}
        for place, same in itertools.groupby(records, key=lambda record: record.place):
            if (own := by_curve.get(_curve_key(place))) is not None:
                own += (record for record in same if record.measurement.key in self.keys)
        found = []
        for key, points in named.items():
            whole = by_curve[key]
            part = [record for record in whole if record.place.point in points]
            wanted: dict[tuple[Point, Point], set[CaseKey]] = {}
            for curve in curves_of(whole) + curves_of(part if len(part) < len(whole) else ()):
                for before, after, measurement in steps_of(curve):
                    if before in points or after in points:
                        wanted.setdefault((before, after), set()).add(measurement.key)
            for pair, keys in wanted.items():
                old, new = (whole[0].place._replace(point=point) for point in pair)
                found.append(Neighbours(old, new, frozenset(keys)))
        return sorted(found, key=lambda pair: pair.new.point, reverse=True)

    def replies(
        self, pairs: list[Neighbours], task: Callable[[Neighbours, Project], _Reply], undone: str
    ) -> Iterator[tuple[Neighbours, _Reply]]:
        """Each as it comes. A pair that gives none is reported, after the words `undone`."""
        for pair, reply in self._replies(pairs, task):
            if isinstance(reply, Exception):
                say(plain(f"{undone}: {pair}: {reply}"))
            else:
                yield pair, reply

    def _replies(
        self, pairs: list[Neighbours], task: Callable[[Neighbours, Project], _Reply]
    ) -> Iterator[tuple[Neighbours, _Reply | Exception]]:
        by_device: dict[str, dict[str, Neighbours]] = {}
        for pair in itertools.takewhile(lambda _: time.monotonic() < self.deadline, pairs):
            try:
                self._fetch(pair)
                if self.jobs is None:
                    yield pair, task(pair, self.project)
                else:
                    device = self.project.device_of(pair.new.point.line)
                    by_device.setdefault(device, {})[str(pair)] = pair
            except _CANNOT_RUN as reason:
                yield pair, reason
        for device, own in by_device.items():
            assert self.jobs is not None
            tasks = {name: partial(task, pair) for name, pair in own.items()}
            for name, reply in self.jobs.each(device, tasks, self.deadline):
                yield own[name], reply

    def _fetch(self, pair: Neighbours) -> None:
        """Here, since a cluster's nodes often have no network."""
        old, new = pair.old.point, pair.new.point
        named = pair.old in self.places and pair.new in self.places
        if not (new.commit or named) and lines.get(new.line).large:
            raise Unavailable(f"these releases are large, so name both, as in track {old},{new}")
        self.project.stack(old)
        self.project.stack(new)


def _curve_key(place: Place) -> tuple[str, str, str]:
    return place.machine, curve_id(place.curve), place.point.line
