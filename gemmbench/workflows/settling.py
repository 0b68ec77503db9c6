"""Settling suspected steps in stored history, by timing the two neighbours side by side."""

import datetime
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gemmbench import store
from gemmbench.model.code import KernelCode
from gemmbench.model.history import History, Place, Stored, curve_id
from gemmbench.model.measurement import Case, Measurement, SideBySide
from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.progress import plain, say
from gemmbench.verdicts.history import curves_of
from gemmbench.verdicts.speed import SpeedThreshold, speed_of
from gemmbench.verdicts.suspects import suspects_of
from gemmbench.worker.client import Options
from gemmbench.worker.runner import Runner
from gemmbench.workflows import launched_code
from gemmbench.workflows.jobs.points import PointJobs
from gemmbench.workflows.paired import PairedRun, PairedWorkers
from gemmbench.workflows.project import Project

_Key = tuple[str, str, str]
_CANNOT_RUN = (Unavailable, BrokenStack, UsageError)


class _Question(NamedTuple):
    """Did these cases' speed change between two points of one curve?"""

    old: Place
    new: Place
    keys: frozenset[_Key]

    def __str__(self) -> str:
        return f"{self.new.point} beside {self.old.point}"


class _Answer(NamedTuple):
    timed: SideBySide
    kernels_file: Path | None
    old_code: tuple[KernelCode, ...]
    new_code: tuple[KernelCode, ...]


_Reply = dict[_Key, _Answer | str]  # text says why a case has no answer


def settle(
    project: Project,
    places: Sequence[Place],
    cases: Iterable[Case],
    jobs: PointJobs | None = None,
    deadline: float = math.inf,
) -> History:
    """Answers the suspected steps that start or end at these places, and returns all history.

    The questions come from the store, and each answer is stored as it comes. So a run that is
    killed, or that cannot have a neighbour, leaves the rest to the next. Only jobs heed `deadline`.
    """
    keys, asked = {case.key for case in cases}, set[tuple[str, _Key]]()
    while True:
        history = store.read_all(project.results)
        questions = [
            question._replace(keys=fresh)
            for question in _questions(history.records, places, keys)
            if (fresh := frozenset(k for k in question.keys if (str(question), k) not in asked))
        ]
        if not questions:
            return history
        asked |= {(str(question), key) for question in questions for key in question.keys}
        named = {place.point for place in places}
        at_hand = [question for question in questions if _is_at_hand(project, question, named)]
        for question, reply in _replies(project, at_hand, jobs, deadline):
            if isinstance(reply, Exception):
                _leave(question, reply)
            else:
                _store(project, question, reply)


def _questions(records: list[Stored], places: Sequence[Place], keys: set[_Key]) -> list[_Question]:
    """Newest first. Neighbours in the range count, and so do those in all that is stored."""
    named: dict[tuple[str, str, str], set[Point]] = {}
    for place in places:
        named.setdefault(_curve_key(place), set()).add(place.point)
    by_curve: dict[tuple[str, str, str], list[Stored]] = {}
    for place, same in itertools.groupby(records, key=lambda record: record.place):
        by_curve.setdefault(_curve_key(place), []).extend(
            r for r in same if r.measurement.key in keys
        )
    questions = []
    for curve_key, points in named.items():
        whole = by_curve.get(curve_key, [])
        in_range = [record for record in whole if record.place.point in points]
        suspected: dict[tuple[Point, Point], set[_Key]] = {}
        for curve in curves_of(whole) + (curves_of(in_range) if len(in_range) < len(whole) else []):
            for before, after, measurement in suspects_of(curve):
                if before in points or after in points:
                    suspected.setdefault((before, after), set()).add(measurement.key)
        for pair, suspects in suspected.items():
            old, new = (whole[0].place._replace(point=point) for point in pair)
            questions.append(_Question(old, new, frozenset(suspects)))
    return sorted(questions, key=lambda question: question.new.point, reverse=True)


def _curve_key(place: Place) -> tuple[str, str, str]:
    return place.machine, curve_id(place.curve), place.point.line


def _is_at_hand(project: Project, question: _Question, named: set[Point]) -> bool:
    """Fetches both points here, since a cluster's nodes often have no network."""
    old, new = question.old.point, question.new.point
    if not (new.commit or {old, new} <= named) and lines.get(new.line).large:
        _leave(question, f"these releases are large, so name both, as in track {old},{new}")
        return False
    try:
        project.stack(old)
        project.stack(new)
    except _CANNOT_RUN as reason:
        _leave(question, reason)
        return False
    return True


def _replies(
    project: Project, questions: list[_Question], jobs: PointJobs | None, deadline: float
) -> Iterator[tuple[_Question, _Reply | Exception]]:
    if jobs:
        for device in dict.fromkeys(project.device_of(q.new.point.line) for q in questions):
            own = {str(q): q for q in questions if project.device_of(q.new.point.line) == device}
            tasks = {name: partial(_time_side_by_side, q) for name, q in own.items()}
            yield from ((own[name], reply) for name, reply in jobs.each(device, tasks, deadline))
        return
    for question in questions:
        try:
            yield question, _time_side_by_side(question, project)
        except _CANNOT_RUN as reason:
            yield question, reason


def _time_side_by_side(question: _Question, project: Project) -> _Reply:
    old, new = question.old.point, question.new.point
    if project.place(new) != question.new:
        raise BrokenStack("this host is of another machine or stack than their curve")
    say(f"Settling {len(question.keys)} suspected step{'s' * (len(question.keys) > 1)}: {question}")
    device, reply = project.device_of(new.line), _Reply()
    limit = SpeedThreshold.of(device, None, len(question.keys))
    for suite in project.suites:  # each has its own kernels file, and so its own workers
        waiting = question.keys - reply.keys()
        cases = [case for case in project.cases(new.line, suite) if case.key in waiting]
        if not cases:
            continue
        pairs = [PairedRun.of(case) for case in sorted(cases, key=lambda case: case.inputs_key)]
        options = Options(device, suite.kernels_file, project.request.timeout)
        with (
            Runner(project.stack(old), options) as first,
            Runner(project.stack(new), options) as second,
        ):
            workers = PairedWorkers(first, second)
            workers.compile(cases)
            workers.time(pairs, limit)
            answers = [_answer(pair, old, limit) for pair in pairs]
            changed = [
                pair
                for pair, answer in zip(pairs, answers, strict=True)
                if isinstance(answer, SideBySide) and answer.speed in ("worse", "better")
            ]
            launched_code.read(first, [(pair.case, pair.old) for pair in changed])
            launched_code.read(second, [(pair.case, pair.new) for pair in changed])
        for pair, answer in zip(pairs, answers, strict=True):
            reply[pair.case.key] = (
                answer
                if isinstance(answer, str)
                else _Answer(answer, suite.kernels_file, pair.old.code, pair.new.code)
            )
    return reply


def _answer(pair: PairedRun, against: Point, limit: SpeedThreshold) -> SideBySide | str:
    if not pair.can_be_timed:
        return f"{pair.case.name} could not be timed: {pair.new.reason or pair.old.reason}"
    speed = speed_of(pair.runs, limit)
    assert speed.ratio and speed.threshold and speed.change != "skipped"
    if speed.change == "unclear" and any(run.crowded for run in pair.runs):
        return speed.reason  # no answer, since another day may give one
    return SideBySide(
        format=1,
        against=against.full_name,
        speed=speed.change,
        ratio=round(speed.ratio.value, 5),
        low=round(speed.ratio.low, 5),
        high=round(speed.ratio.high, 5),
        old_seconds=sorted(run.old_seconds for run in pair.runs)[len(pair.runs) // 2],
        threshold=speed.threshold,
        runs=tuple(round(run.ratio.value, 5) for run in pair.runs),
        reason=speed.reason,
        measured_at=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
    )


def _store(project: Project, question: _Question, reply: _Reply) -> None:
    for reason in dict.fromkeys(answer for answer in reply.values() if isinstance(answer, str)):
        _leave(question, reason)
    olds, news = (store.read_place(project.results, p) for p in (question.old, question.new))
    edited = _edited_files(project, question)
    with_code, answered = [], []
    for key, answer in reply.items():
        if isinstance(answer, str) or key not in olds or key not in news:
            continue
        old, new, timed = olds[key], news[key], answer.timed
        if timed.speed == "same" and _edited_since(old, answer.kernels_file, edited):
            reason = "the kernels file itself was edited, and both sides ran today's"
            timed = replace(timed, speed="unclear", reason=reason)
        answers = (*(one for one in new.side_by_side if one.against != timed.against), timed)
        answered.append(replace(new, side_by_side=answers, code=answer.new_code or new.code))
        with_code += [replace(old, code=answer.old_code)] if answer.old_code else []
    store.add(project.results, question.old, with_code)
    store.add(project.results, question.new, answered)


def _edited_files(project: Project, question: _Question) -> set[Path]:
    if not (repository := project.catalog.repositories.get(question.new.point.line)):
        return set()
    names = repository.changed_files(question.old.point, question.new.point)
    return {repository.folder / name for name in names}


def _edited_since(old: Measurement, file: Path | None, edited: set[Path]) -> bool:
    """Whether the stored time may be of an earlier kernels file, which only it can then show."""
    if file is None or file not in edited:
        return False
    written = datetime.datetime.fromtimestamp(file.stat().st_mtime, datetime.timezone.utc)
    return written.isoformat(timespec="seconds") >= old.measured_at


def _leave(question: _Question, reason: object) -> None:
    say(plain(f"Not settled: {question}: {reason}"))
