"""`gemmbench track`."""

from collections.abc import Container, Mapping
from dataclasses import replace
from pathlib import Path

from gemmbench import store
from gemmbench.model.history import History, Place, Stored
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.model.replay import ReplaySpec
from gemmbench.report.track import TrackResult
from gemmbench.stacks import git
from gemmbench.stacks.stack import choose_device, installed_point
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.progress import say
from gemmbench.verdicts.changes import Change, changes_of, severity
from gemmbench.verdicts.history import Curve, curves_of
from gemmbench.verdicts.probing import lacking_cases
from gemmbench.verdicts.totals import Total, total_of
from gemmbench.workflows.config import Config
from gemmbench.workflows.jobs.points import PointJobs, Pools, Visited
from gemmbench.workflows.measuring import build_ahead, measure_point, store_point, write_asv_files
from gemmbench.workflows.neighbours import CaseKey
from gemmbench.workflows.nightly.commits import worth_measuring
from gemmbench.workflows.project import Project
from gemmbench.workflows.request import Request, require_device
from gemmbench.workflows.settling import settle

DEFAULT_RANGES = {
    "cuda": "cutlass-3.5.1..cutlass-3.8.0,cutlass-latest",  # a fault, its fix and the newest
    "cpu": "numpy-2.1.3,numpy-2.2.6,numpy-2.3.0,numpy-2.3.5",
}
_RECENT_COMMITS = 10
_FOR_OWN_KERNELS = {**DEFAULT_RANGES, "cuda": "triton-3.4.0.."}


def track(
    config: Config, request: Request, span: str | None, *, fresh: bool, pools: Pools | None = None
) -> TrackResult:
    """Measures what the range lacks: here, or as jobs in `pools`."""
    project = Project(config, request, on_cluster=pools is not None and pools.remote)
    device = choose_device(project.device or ("cuda" if project.on_cluster else None))
    if not project.on_cluster:
        require_device(device)
    span = span or _default_range(project, device)
    if not (points := project.resolve(span)):
        raise Unavailable(f"{span} holds no release or commit that is known here")
    cases = project.cases_by_line(point.line for point in points)
    for note in project.workload_notes(cases):
        say(note)
    jobs = PointJobs(project, pools) if pools else None
    places = {p.point: p for p in (jobs.places(points) if jobs else map(project.place, points))}

    not_measured, lacking, whole = {}, {}, []
    for point, place in places.items():
        stored = {} if fresh else store.read_place(project.results, place)
        if not cases[point.line]:
            not_measured[point] = f"no kernel here uses {point.line}"
        elif absent := lacking_cases(cases[point.line], stored, quick=request.quick):
            lacking[point] = absent
        else:
            whole.append(place)
    if whole:
        say(f"Already stored: {len(whole)} of {len(points)} points.")
        write_asv_files(project, whole)  # a kill may have left them behind the store

    if not project.on_cluster:
        build_ahead(project, lacking)
    if jobs:
        visited = jobs.measure(lacking, fresh=fresh)
    else:
        visited = _measure_here(project, lacking, fresh=fresh)
    for point, failure in visited.failures.items():
        partly = not fresh and store.read_place(project.results, places[point])
        not_measured[point] = f"{failure}" + " (What was stored of it stands.)" * bool(partly)
    if unlike := [str(p.point) for p in visited.places if p != places[p.point]]:
        say(
            f"Warning: {', '.join(unlike)} ran on another machine or stack than the rest, and so "
            "lie on another curve. Choose GPUs or nodes of one kind."
        )
    every = [case for line in cases.values() for case in line]
    history = settle(project, list(places.values()), every, jobs)
    return _result(project, history, [*places.values(), *visited.places], cases, not_measured)


def _measure_here(project: Project, wanted: Mapping[Point, list[Case]], *, fresh: bool) -> Visited:
    """Stores each point as it ends, so that a kill loses only the one in progress."""
    visited = Visited([], {})
    for point, cases in wanted.items():
        try:
            measurements = measure_point(project, point, cases, fresh=fresh)
        except (Unavailable, BrokenStack, UsageError) as failure:
            visited.failures[point] = failure
        else:
            visited.places.append(place := project.place(point))
            store_point(project, place, measurements)
    return visited


def _result(
    project: Project,
    history: History,
    places: list[Place],
    cases: dict[str, list[Case]],
    not_measured: dict[Point, str],
) -> TrackResult:
    results = project.results
    paths = {place.path(results) for place in places}
    keys = {case.key for line in cases.values() for case in line}
    records = [
        r for r in history.records if r.measurement.key in keys and r.place.path(results) in paths
    ]
    measured = {r.place.point for r in records if r.measurement.status != "skipped"}
    all_skipped = {
        place.point: f"every case is skipped: {m.reason}"
        for place, m in reversed(records)
        if place.point not in measured
    }
    return TrackResult(
        points=sorted({place.point for place in places}),
        measured=sorted(measured),
        not_measured=dict(sorted(all_skipped.items())) | not_measured,
        curves=[(curve, _changes(curve, history, keys)) for curve in curves_of(records)],
        history=history,
        totals=_totals(records, cases),
        unseen=project.catalog.releases.unseen(),
    )


def _totals(records: list[Stored], cases: dict[str, list[Case]]) -> dict[Point, Total]:
    """Of a workload's replays, with today's counts of calls and not the stored ones."""
    every = (case for line in cases.values() for case in line)
    calls = {case.key: case.calls for case in every if isinstance(case.spec, ReplaySpec)}
    by_point: dict[Point, list[Measurement]] = {}
    for place, m in records:
        by_point.setdefault(place.point, []).append(replace(m, calls=calls.get(m.key, 0)))
    return {point: total for point in sorted(by_point) if (total := total_of(by_point[point]))}


def _changes(curve: Curve, history: History, keys: Container[CaseKey]) -> list[Change]:
    """Those within the range, and those of its first point against the last one stored before."""
    own = [
        record
        for record in history.records
        if (record.place.machine, record.place.curve) == (curve.machine, curve.stack)
        and record.place.point.line == curve.line
    ]
    within = [_from_its_start(change, own) for change in changes_of(curve)]
    told = {(change.kernel, change.kind, change.after) for change in within}
    (whole,) = curves_of(record for record in own if record.measurement.key in keys)
    first = curve.points[0]
    entering = [
        change
        for change in (changes_of(whole) if whole.points[0] < first else ())
        if change.after == first and (change.kernel, change.kind, first) not in told
    ]
    return sorted(within + entering, key=severity)


def _from_its_start(change: Change, records: list[Stored]) -> Change:
    """A fault that the range opens with may have a known beginning before the range."""
    if change.before or change.kind != "broke":
        return change
    case = change.largest.after
    (whole,) = curves_of(
        Stored(place, m)
        for place, m in records
        if (m.kernel, m.fingerprint) == (case.kernel, case.fingerprint)
    )
    earlier = (
        other
        for other in changes_of(whole)
        for step in other.steps
        if (other.kind, step.after.problem) == ("broke", case.problem)
        and other.after <= change.after
        and not (step.fixed_in and step.fixed_in <= change.after)
    )
    return next(earlier, change)


def _default_range(project: Project, device: str) -> str:
    """For a suite's own kernels: its recent commits, or releases until it has two."""
    if project.only_replays:  # another torch takes gigabytes, so it has to be asked for
        return str(installed_point("torch"))
    if project.request.kernels_file or project.request.repo:
        return DEFAULT_RANGES[device]
    if recent := _recent_commits(project):
        project.resolve(recent)  # so that its kernels are listed even if the work tree is broken
    if not any(suite.kernels_file for suite in project.suites):
        return DEFAULT_RANGES[device]
    specs = [spec for suite in project.suites for spec in suite.specs]
    uses_triton = any(spec.may_use("triton") for spec in specs)
    return recent or (_FOR_OWN_KERNELS if uses_triton else DEFAULT_RANGES)[device]


def _recent_commits(project: Project) -> str:
    own = project.catalog.default
    if own is None or own.is_shallow or not (commits := own.points()):
        return ""
    recent = worth_measuring(commits, own, project.results)[-_RECENT_COMMITS:]
    kept = [p.commit for p in recent if git.maybe(Path(), "ls-tree", p.commit, "asv.conf.json")]
    return ",".join(kept) if len(kept) > 1 else ""
