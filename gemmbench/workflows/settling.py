"""Settling suspected steps in stored history, by timing the two neighbours side by side."""

import datetime
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gemmbench import store
from gemmbench.model.history import History, Place
from gemmbench.model.measurement import Case, Measurement, SideBySide
from gemmbench.model.point import Point
from gemmbench.report import words
from gemmbench.support.progress import plain, say
from gemmbench.verdicts.speed import SpeedThreshold, speed_of
from gemmbench.verdicts.suspects import suspects_of
from gemmbench.workflows.jobs.points import PointJobs
from gemmbench.workflows.neighbours import CaseKey, Neighbours, Revisit
from gemmbench.workflows.paired import PairedRun, PairedWorkers
from gemmbench.workflows.project import Project
from gemmbench.workflows.stored_code import store_code

_UNDONE = "Not settled"


class _Answer(NamedTuple):
    timed: SideBySide | str  # text says why there is none
    kernels_file: Path | None


def settle(
    project: Project,
    places: Sequence[Place],
    cases: Iterable[Case],
    jobs: PointJobs | None = None,
    deadline: float = math.inf,
) -> History:
    """Answers the suspected steps that start or end at these places, and returns all history.

    The questions come from the store, and each pair's answers are stored as they come. So a run
    that is killed, or that cannot have a neighbour, leaves the rest to the next.
    """
    revisit = Revisit(project, places, {case.key for case in cases}, jobs, deadline)
    asked: set[tuple[str, CaseKey]] = set()
    while True:
        history = store.read_all(project.results)
        pairs = [
            pair._replace(keys=keys)
            for pair in revisit.neighbours(history.records, suspects_of)
            if (keys := frozenset(key for key in pair.keys if (str(pair), key) not in asked))
        ]
        if not pairs:
            with_code = store_code(revisit, history.records)
            return store.read_all(project.results) if with_code else history
        asked |= {(str(pair), key) for pair in pairs for key in pair.keys}
        for pair, answers in revisit.replies(pairs, _time_side_by_side, _UNDONE):
            _store(project, pair, answers)


def _time_side_by_side(pair: Neighbours, project: Project) -> dict[CaseKey, _Answer]:
    say(f"Settling {words.count(len(pair.keys), 'suspected step')}: {pair}")
    answers = {}
    for cases, old, new in pair.runners(project):
        limit = SpeedThreshold.of(old.options.device, None, len(pair.keys))
        runs = list(map(PairedRun.of, cases))
        with old, new:
            workers = PairedWorkers(old, new)
            workers.compile(cases)
            workers.time(runs, limit)
        for run in runs:
            timed = _side_by_side(run, pair.old.point, limit)
            answers[run.case.key] = _Answer(timed, old.options.kernels_file)
    return answers


def _side_by_side(pair: PairedRun, against: Point, limit: SpeedThreshold) -> SideBySide | str:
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
        threshold=round(speed.threshold, 5),
        runs=tuple(round(run.ratio.value, 5) for run in pair.runs),
        reason=speed.reason,
        measured_at=datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds"),
    )


def _store(project: Project, pair: Neighbours, answers: dict[CaseKey, _Answer]) -> None:
    for reason in dict.fromkeys(timed for timed, _ in answers.values() if isinstance(timed, str)):
        say(plain(f"{_UNDONE}: {pair}: {reason}"))
    old, new = (store.read_place(project.results, place) for place in (pair.old, pair.new))
    edited, answered = _edited_files(project, pair), []
    for key, (timed, file) in answers.items():
        if isinstance(timed, str) or key not in old or key not in new:
            continue
        if timed.speed == "same" and file in edited and _is_newer(file, old[key]):
            # The stored time may be of the earlier file, and then only it can show the step.
            reason = "the kernels file itself was edited, and both sides ran today's"
            timed = replace(timed, speed="unclear", reason=reason)
        others = (one for one in new[key].side_by_side if one.against != timed.against)
        answered.append(replace(new[key], side_by_side=(*others, timed)))
    store.add(project.results, pair.new, answered)


def _edited_files(project: Project, pair: Neighbours) -> set[Path]:
    if not (repository := project.catalog.repositories.get(pair.new.point.line)):
        return set()
    names = repository.changed_files(pair.old.point, pair.new.point)
    return {repository.folder / name for name in names}


def _is_newer(file: Path, m: Measurement) -> bool:
    written = datetime.datetime.fromtimestamp(file.stat().st_mtime, datetime.timezone.utc)
    return written.isoformat(timespec="seconds") >= m.measured_at
