"""Measuring one point before asv forks, and handing asv only the figures that exist."""

import itertools
import json
import math
import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from asv.console import log
from asv.results import Results
from asv.runner import BenchmarkResult, skip_benchmarks

from gemmbench import store
from gemmbench.asv_plugin.benchmarks import MEASUREMENTS_VARIABLE, SERIES, class_name
from gemmbench.asv_plugin.environment import OverlayEnvironment
from gemmbench.asv_plugin.session import Session
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.report.terminal import skip_notes
from gemmbench.stacks import lines
from gemmbench.stacks.stack import installed_point
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.progress import say
from gemmbench.worker.client import Options
from gemmbench.worker.runner import Runner


def run_point(
    asv_run: Callable[..., Any], benchmarks: Any, env: Any, results: Any = None, **options: Any
) -> Any:
    """Takes the place of asv's run_benchmarks, and then calls it."""
    if not isinstance(env, OverlayEnvironment) or env.place is None:
        return asv_run(benchmarks, env, results=results, **options)
    session, place = env.session, env.place
    results = Results.unnamed() if results is None else results
    selected = _selected(benchmarks)
    searching = len(benchmarks) == 1  # asv find reads its one benchmark, with or without figures
    cases = [case for suite in session.suites for case in session.cases(place.point.line, suite)]
    if session.wanted is None:
        wanted = [c for c in cases if (class_name(c.spec.name), repr(str(c.problem))) in selected]
    else:
        wanted = session.wanted[place.point]
    save, results.save = results.save, lambda folder: None
    log.flush()
    try:
        fresh = _measure(session, place.point, wanted)
    except (Unavailable, BrokenStack, UsageError) as reason:
        session.not_measured[place.point] = str(reason)
        log.warning(f"{place.point} is not measured: {reason}")
        if not isinstance(reason, Unavailable):
            results.errcode["gemmbench"] = 1
        return skip_benchmarks(benchmarks, env, results) if searching else results
    known = {measurement.key: measurement for measurement in fresh}
    if session.wanted is not None:  # asv's file may lack what a killed run had stored
        known = store.read_place(session.results, place) | known
    measurements = [known[case.key] for case in cases if case.key in known]

    def save_both(folder: str) -> None:
        store.add(session.results, place, fresh)
        session.record_roster()
        session.machine.save_now(folder)
        if session.catalog.affects(place.point.line) is None:
            # asv takes a result with no version as fit for every form of the kernel.
            results.benchmark_version.update(dict.fromkeys(results.benchmark_version))
        save(folder)

    # asv decides whether anything is saved, so --dry-run leaves no trace of either.
    if measurements:
        results.save = save_both
    for note in skip_notes(fresh):
        log.info(note)
    kernels = {class_name(spec.name) for suite in session.suites for spec in suite.specs}
    narrowed = _narrowed(benchmarks, measurements, kernels, results)
    if session.wanted is not None:
        _add_without_forking(narrowed, measurements, kernels, results)
        if not narrowed:
            return results
    with tempfile.TemporaryDirectory() as scratch:
        handed = Path(scratch, "measurements.json")
        handed.write_text(json.dumps(list(map(asdict, measurements))))
        env.variables[MEASUREMENTS_VARIABLE] = str(handed)
        try:
            return asv_run(narrowed, env, results=results, **options)
        finally:
            env.variables.clear()


def _measure(session: Session, point: Point, wanted: list[Case]) -> list[Measurement]:
    affected, device = session.catalog.affects(point.line) or (), session.device_of(point.line)
    if not wanted:
        return []
    reasons = [case.spec.why_not(case.problem.shape, device) for case in wanted]
    if all(reasons):
        raise Unavailable(f"every case is skipped: {reasons[0]}")
    large = not point.commit and lines.get(point.line).own_environment
    if large and point not in session.named and point != installed_point(point.line):
        raise Unavailable("it takes gigabytes, so it is installed only when asked for by name")
    stack, measurements = session.stack(point), []
    for suite in session.suites:
        tracked = session.cases(point.line, suite)
        # Compiling is timed once for each kernel, on the first of its problems that it can run.
        runnable = [c for c in reversed(tracked) if not c.spec.why_not(c.problem.shape, device)]
        firsts = {c.spec.name: c.key for c in runnable if c.spec.may_use("triton")}
        if cases := [case for case in tracked if case in wanted]:
            if len(cases) == 1:  # for which there is no progress to show
                say(f"Measuring {point}")
            with Runner(stack, Options(device, suite.kernels_file, session.timeout)) as runner:
                timed = set(firsts.values()) if "triton" in affected else set()
                measurements += runner.measure(cases, title=str(point), time_compiles=timed)
    return measurements


def _selected(benchmarks: Any) -> set[tuple[str, str]]:
    """Each class and parameter that asv's --bench left."""
    return {
        (name.split(".")[-2], benchmark["params"][0][index])
        for name, benchmark in benchmarks.items()
        if name.split(".")[-1] in SERIES
        for index in benchmarks.benchmark_selection[name] or ()
    }


def _narrowed(
    benchmarks: Any, measurements: list[Measurement], kernels: set[str], results: Any
) -> Any:
    """asv forks for each parameter, so it is given none that has no figure."""
    by_name = {(class_name(m.kernel), repr(m.problem)): m for m in measurements}
    narrowed = benchmarks.filter_out(set())
    for name, benchmark in benchmarks.items():
        kernel, series = f".{name}".split(".")[-2:]
        if kernel not in kernels or series not in SERIES:
            continue  # an ordinary asv benchmark
        problems = benchmark["params"][0]
        found = {
            i: by_name.get((kernel, problems[i])) for i in benchmarks.benchmark_selection[name]
        }
        narrowed.benchmark_selection[name] = [
            index
            for index, m in found.items()
            if m and (m.status == "crashed" or SERIES[series].figure(m) is not None)
        ]
        if not narrowed.benchmark_selection[name] and len(benchmarks) > 1:
            del narrowed[name]
        elif name in results.get_result_keys(benchmarks):
            # asv would drop the stored figures of problems that this run does not list.
            stored = itertools.chain(*results.get_result_params(name))
            narrowed[name] = {**benchmark, "params": [list(dict.fromkeys([*problems, *stored]))]}
    return narrowed


def _add_without_forking(
    benchmarks: Any, measurements: list[Measurement], kernels: set[str], results: Any
) -> None:
    """Gives asv what its benchmarks would read, and removes them. A fork for each would cost as
    much as measuring did, and `track` shows none of asv's output."""
    by_name = {(class_name(m.kernel), repr(m.problem)): m for m in measurements}
    for name, benchmark in list(benchmarks.items()):
        kernel, series = f".{name}".split(".")[-2:]
        if kernel not in kernels or series not in SERIES:
            continue
        chosen, problems = benchmarks.benchmark_selection[name], benchmark["params"][0]
        columns: list[tuple[Any, Any, Any]] = [(math.nan, None, None)] * len(problems)
        for index in chosen:
            measurement = by_name[kernel, problems[index]]
            figure = None if measurement.status == "crashed" else SERIES[series].figure(measurement)
            samples = figure["samples"] if isinstance(figure, dict) else figure
            columns[index] = (
                (True, samples, 1) if isinstance(samples, list) else (figure, None, None)
            )
        result = BenchmarkResult(*map(list, zip(*columns, strict=True)), 0, "", None)
        results.add_result(benchmark, result, selected_idx=chosen)
        del benchmarks[name]
