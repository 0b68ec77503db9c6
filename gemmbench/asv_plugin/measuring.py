"""Measuring one point before asv forks, and handing asv only the figures that exist."""

import itertools
from collections.abc import Callable
from typing import Any

from asv.console import log
from asv.results import Results
from asv.runner import skip_benchmarks

from gemmbench.asv_plugin.environment import OverlayEnvironment
from gemmbench.asv_plugin.session import Session
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.report.terminal import skip_notes
from gemmbench.stacks import lines
from gemmbench.stacks.stack import installed_point
from gemmbench.store.asv_benchmarks import ERROR, Benchmark
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.progress import plain
from gemmbench.workflows.measuring import measure_point, store_point


def run_point(
    asv_run: Callable[..., Any], benchmarks: Any, env: Any, results: Any = None, **options: Any
) -> Any:
    """Takes the place of asv's run_benchmarks, and then calls it."""
    if not isinstance(env, OverlayEnvironment) or env.place is None:
        return asv_run(benchmarks, env, results=results, **options)
    session, place = env.session, env.place
    project, results = session.project, Results.unnamed() if results is None else results
    # The rest are the user's ordinary asv benchmarks.
    ours = {one.name: one for one in project.benchmarks if one.name in benchmarks}
    save, results.save = results.save, lambda folder: None
    log.flush()
    try:
        measurements = _measure(session, place.point, _selected(benchmarks, ours))
    except (Unavailable, BrokenStack, UsageError) as reason:
        log.warning(f"{place.point} is not measured: {reason}")
        if not isinstance(reason, Unavailable):
            results.errcode["gemmbench"] = 1
        searching = len(benchmarks) == 1  # asv find reads its one benchmark, figures or none
        return skip_benchmarks(benchmarks, env, results) if searching else results

    def save_and_store(folder: str) -> None:
        if project.edits_kernels(place.point.line):
            # asv takes a result with no version as fit for every form of the kernel.
            results.benchmark_version.update(dict.fromkeys(ours))
        session.machine.save_now(folder)
        save(folder)
        if measurements:
            store_point(project, place, measurements)

    # asv decides whether anything is saved, so --dry-run leaves no trace in the store either.
    if measurements or len(ours) < len(benchmarks):
        results.save = save_and_store
    for note in [*project.workload_notes([place.point.line]), *skip_notes(measurements)]:
        log.info(note)
    for kernel, why in {
        m.kernel: m.reason for m in measurements if m.wrong and not m.as_intended
    }.items():
        log.warning(plain(f"{kernel} is wrong in {place.point}. {why}"))
    narrowed = _narrowed(benchmarks, ours, measurements, results)
    env.measurements = measurements
    try:
        asv_run(narrowed, env, results=results, **options)
    finally:
        env.measurements = []
    # A wrong result has no time, which is no failure of the run: asv continuous would stop at one.
    wrong = {m.kernel for m in measurements if m.status == "fail"}
    wrong -= {m.kernel for m in measurements if m.status == "crashed"}
    for name, benchmark in ours.items():
        if benchmark.spec.name in wrong and benchmark.series is not ERROR and name in narrowed:
            results.errcode[name] = 0
    return results


def _selected(benchmarks: Any, ours: dict[str, Benchmark]) -> set[tuple[str, str]]:
    """Each kernel that asv's --bench left, with each problem as asv writes it."""
    return {
        (benchmark.spec.name, benchmarks[name]["params"][0][index])
        for name, benchmark in ours.items()
        for index in benchmarks.benchmark_selection[name]
    }


def _measure(session: Session, point: Point, selected: set[tuple[str, str]]) -> list[Measurement]:
    project = session.project
    tracked = (case for suite in project.suites for case in project.cases(point.line, suite))
    if not (cases := [c for c in tracked if (c.spec.name, repr(str(c.problem))) in selected]):
        return []
    large = not point.commit and lines.get(point.line).large
    if large and point not in session.named and point != installed_point(point.line):
        raise Unavailable("it takes gigabytes, so it is installed only when asked for by name")
    return measure_point(project, point, cases, fresh=True)


def _narrowed(
    benchmarks: Any, ours: dict[str, Benchmark], measurements: list[Measurement], results: Any
) -> Any:
    """asv forks for each parameter, so it is given none that has no figure."""
    by_case = {(m.kernel, repr(m.problem)): m for m in measurements}
    narrowed, saved = benchmarks.filter_out(set()), results.get_result_keys(benchmarks)
    for name, benchmark in ours.items():
        problems = benchmarks[name]["params"][0]
        narrowed.benchmark_selection[name] = [
            index
            for index in benchmarks.benchmark_selection[name]
            if (m := by_case.get((benchmark.spec.name, problems[index])))
            and (benchmark.series.has_failed(m) or benchmark.series.figure(m) is not None)
        ]
        if not narrowed.benchmark_selection[name] and len(benchmarks) > 1:
            del narrowed[name]
        elif name in saved:
            # asv would drop the saved figures of problems that this run does not list.
            earlier = itertools.chain(*results.get_result_params(name))
            params = [list(dict.fromkeys([*problems, *earlier]))]
            narrowed[name] = {**benchmarks[name], "params": params}
    return narrowed
