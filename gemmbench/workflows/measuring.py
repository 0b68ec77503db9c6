"""Measuring a point and storing it. `track`, `nightly`, their jobs and plain asv all come here."""

from collections.abc import Iterable, Mapping, Sequence

from gemmbench import store
from gemmbench.model.history import Place
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.stacks.builds import Build
from gemmbench.stacks.machine import find_gpu
from gemmbench.store import asv_files, tracked_cases
from gemmbench.support.errors import Unavailable
from gemmbench.support.progress import Progress, say
from gemmbench.verdicts.probing import completed
from gemmbench.worker import precompile
from gemmbench.worker.client import Options
from gemmbench.worker.runner import Runner
from gemmbench.workflows.project import Project
from gemmbench.workflows.unused_cases import skipping_unused


def measure_point(
    project: Project, point: Point, cases: Sequence[Case], *, fresh: bool
) -> list[Measurement]:
    """Unless `fresh`, a case that is stored as lightly judged is only judged again.

    Stores nothing. Raises Unavailable, BrokenStack or UsageError if the point will not run.
    """
    device = project.device_of(point.line)
    reasons = [case.why_not(device) for case in cases]
    if all(reasons):
        raise Unavailable(f"every case is skipped: {reasons[0]}")
    stack, waiting = project.stack(point), {case.key for case in cases}
    stored = {} if fresh else store.read_place(project.results, project.place(point))
    light = {key: m for key, m in stored.items() if m.lightly_judged}
    measurements: list[Measurement] = []
    for suite in project.suites:  # each has its own kernels file, and so its own worker
        tracked = project.cases(point.line, suite)
        if not (chosen := [case for case in tracked if case.key in waiting]):
            continue
        waiting -= {case.key for case in chosen}
        new = [case for case in chosen if case.key not in light]
        if len(new) == 1:  # for which there is no progress to show
            say(f"Measuring {point}")
        timed = _compiles_to_time(project, point.line, tracked)
        options = Options(
            device, suite.kernels_file, project.request.timeout, quick=project.request.quick
        )
        with Runner(stack, options) as runner:
            if new:
                taken = runner.probe_and_measure(new, title=str(point), time_compiles=timed)
                library = project.catalog.library(point.line)
                measurements += skipping_unused(runner, library, new, taken)
            if again := [(case, light[case.key]) for case in chosen if case.key in light]:
                say(f"Completing {point}, which was lightly judged")
                measurements += _complete(runner, again)
    return measurements


def _complete(runner: Runner, light: list[tuple[Case, Measurement]]) -> list[Measurement]:
    cases = [case for case, _ in light]
    runner.compile(cases)
    probes, measurements = runner.probe_cases(cases), []
    with Progress("Judging", len(cases)) as progress:
        for case, stored in runner.in_order(light, lambda pair: pair[0]):
            judged = runner.judge(case, probes)
            measurements.append(completed(stored, judged, quick=runner.options.quick))
            progress.step(case.name)
    return measurements


def _compiles_to_time(project: Project, line: str, cases: list[Case]) -> set[tuple[str, str, str]]:
    """On a line that changes Triton: each of its kernels' first case that can run."""
    if "triton" not in (project.catalog.affects(line) or ()):
        return set()
    device = project.device_of(line)
    runnable = [c for c in reversed(cases) if not c.why_not(device)]
    return set({c.spec.name: c.key for c in runnable if c.spec.may_use("triton")}.values())


def store_point(project: Project, place: Place, measurements: Iterable[Measurement]) -> None:
    store.add(project.results, place, measurements)
    tracked_cases.record(project.results, project.tracked_cases, whole=project.has_own_suite)
    write_asv_files(project, [place])


def write_asv_files(project: Project, places: Sequence[Place]) -> None:
    """From what is stored at these places. It changes nothing that is up to date."""
    for place in places:
        if (date := project.date_of(place.point)) is not None:
            edited = project.edits_kernels(place.point.line)
            asv_files.write_results(project.results, place, project.benchmarks, date, edited=edited)
    if places:
        asv_files.add_to_listing(project.results, asv_files.listing_of(project.benchmarks))


def build_ahead(project: Project, wanted: Mapping[Point, list[Case]]) -> None:
    """All points' builds at once, since one point has too few to fill a large machine."""
    gpu = find_gpu()
    builds: list[Build] = []
    if gpu is None or any(suite.kernels_file for suite in project.suites):
        return
    for point, cases in wanted.items():
        line = lines.find(project.catalog.library(point.line))
        if line and line.header_folders and project.device_of(point.line) == "cuda":
            try:
                builds += precompile.builds_for(cases, project.stack(point), gpu.arch)
            except Unavailable:
                continue  # reported when its turn comes
    precompile.build_all(list(dict.fromkeys(builds)))
