"""asv's own files, written from the stored measurements. What else they hold is kept."""

import json
import math
import statistics
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from asv.benchmarks import Benchmarks
from asv.machine import Machine
from asv.results import Results
from asv.runner import BenchmarkResult
from asv.util import UserError

from gemmbench.kernels.fingerprint import across_edits
from gemmbench.model.history import Damage, Place, curve_id
from gemmbench.model.measurement import Measurement
from gemmbench.store.asv_benchmarks import TIME, TIMER_SETTINGS, Benchmark, Figure, class_name
from gemmbench.store.measurements import read_place
from gemmbench.support.files import locked, write_text

# asv does not check what it loads, so a file of the wrong form can raise any of these.
UNLOADABLE = (UserError, ValueError, KeyError, TypeError, AttributeError, RecursionError)
_SAME_FIGURE = 1e-6  # asv's own run gets times from a clock's differences, a rounding away
Listing = Mapping[str, Any]  # what benchmarks.json holds: asv's record of each benchmark, by name


def environment_name(place: Place) -> str:
    return f"gemmbench-py{place.curve['python']}-{curve_id(place.curve)}"


def requirements(place: Place) -> dict[str, str]:
    return {name: value for name, value in place.curve.items() if name != "python"}


def result_path(results: Path, place: Place) -> Path:
    return results / place.machine / f"{place.point.hash[:8]}-{environment_name(place)}.json"


def write_results(
    results: Path, place: Place, benchmarks: Iterable[Benchmark], date: int, *, edited: bool
) -> None:
    """Brings asv's file for one place up to date with the store, and leaves it alone if it is.

    `date` is the point's, in milliseconds. `edited` is for a line of the kernels' own commits.
    """
    with locked(results / place.machine):
        stored: dict[tuple[str, str], list[Measurement]] = {}
        for m in read_place(results, place).values():
            stored.setdefault((m.kernel, m.fingerprint), []).append(m)
        machine = _write_machine(results, place, (m for same in stored.values() for m in same))
        needs, python = requirements(place), place.curve["python"]
        params = {**machine, "python": python, **needs}
        file = Results(params, needs, place.point.hash, date, python, environment_name(place), {})
        set_aside_if_damaged(result_path(results, place))
        file.load_data(str(results))
        changed = False
        for benchmark in benchmarks:
            spec = across_edits(benchmark.spec) if edited else benchmark.spec
            # asv takes a result with no version as fit for every form of the kernel.
            version = None if edited else spec.fingerprint
            changed |= _update(file, benchmark, version, stored.get((spec.name, spec.fingerprint)))
        if changed:
            with tempfile.TemporaryDirectory() as scratch:  # since asv does not write in one step
                file.save(scratch)
                text = result_path(Path(scratch), place).read_text()
            write_text(result_path(results, place), text)


def _update(
    file: Results, benchmark: Benchmark, version: str | None, stored: list[Measurement] | None
) -> bool:
    """Sets the figures of one benchmark that the file lacks, and says whether there were any."""
    held = {}
    if benchmark.name in file.get_all_result_keys() and (
        file.benchmark_version.get(benchmark.name) == version
    ):
        params = file.get_result_params(benchmark.name)
        held = dict(zip(params[0], file.get_result_value(benchmark.name, params), strict=True))
    new: dict[str, Figure] = {}
    for m in stored or ():
        # To asv, null is a failure, and NaN a case that was not run.
        failed = benchmark.series.has_failed(m)
        figure = None if failed else benchmark.series.figure(m)
        problem = repr(m.problem)
        if (failed or figure is not None) and _differs(held.get(problem, math.nan), figure):
            new[problem] = figure
    if not new:
        return False
    problems = list(dict.fromkeys([*map(repr, benchmark.problems), *held, *new]))
    figures = [new.get(problem, math.nan) for problem in problems]
    samples = [figure if isinstance(figure, list) else None for figure in figures]
    calls = [1 if one else None for one in samples]  # a sample is already the time of one call
    file.add_result(
        {"name": benchmark.name, "version": version, "params": [problems]},
        BenchmarkResult(figures, samples, calls, errcode=0, stderr="", profile=None),
        selected_idx={i for i, p in enumerate(problems) if p in new or p not in held},
    )
    return True


def _differs(held: float | None, figure: Figure) -> bool:
    value = statistics.median(figure) if isinstance(figure, list) else figure
    if held is None or value is None:
        return held is not value
    return not math.isclose(held, value, rel_tol=_SAME_FIGURE)


def _write_machine(results: Path, place: Place, stored: Iterable[Measurement]) -> dict[str, str]:
    """Only what is stable: asv splits a curve when any field changes."""
    stack = next((m.stack for m in stored if m.stack), {})
    hardware = stack.get("gpu") or stack.get("cpu") or place.machine
    fields = {"machine": place.machine, "hardware": hardware}
    _write_sorted(results / place.machine / "machine.json", fields, Machine.api_version)
    return fields


def listing_of(benchmarks: Iterable[Benchmark]) -> Listing:
    """As asv's own discovery gives it, so that the two ways in write the same file."""
    listing: dict[str, Any] = {}
    for benchmark in benchmarks:
        listing[benchmark.name] = {
            "name": benchmark.name,
            "pretty_name": benchmark.title,
            "pretty_source": benchmark.source,
            "code": f"class {class_name(benchmark.spec.name)}:\n    {benchmark.source}",
            "param_names": ["problem"],
            "params": [list(map(repr, benchmark.problems))],
            "type": "track",
            "unit": benchmark.series.unit,
            "version": benchmark.spec.fingerprint,
        }
        if benchmark.series is TIME:
            asv_defaults = {"repeat": 0, "sample_time": 0.01}
            listing[benchmark.name] |= {"type": "time"} | TIMER_SETTINGS | asv_defaults
    return listing


def add_to_listing(results: Path, new: Listing) -> None:
    """asv draws only what is listed, so a run with other shapes or kernels must drop nothing."""
    path = results / "benchmarks.json"
    with locked(results):
        try:
            merged = _merged(json.loads(path.read_bytes()) if path.exists() else {}, new)
        except UNLOADABLE:
            path.rename(path.with_suffix(".damaged"))
            merged = new
        _write_sorted(path, merged, Benchmarks.api_version)


def _merged(old: dict[str, Any], new: Listing) -> Listing:
    merged = old | dict(new)
    for name in old.keys() & new.keys():
        pair = old[name], new[name]
        same_kernel = old[name].get("version") == new[name].get("version")
        if same_kernel and all(len(one.get("params") or ()) == 1 for one in pair):
            problems = dict.fromkeys(new[name]["params"][0] + old[name]["params"][0])
            merged[name] = {**new[name], "params": [list(problems)]}
    return merged


def _write_sorted(path: Path, fields: Mapping[str, Any], version: int) -> None:
    """As asv lays it out, so that git sees no change where there is none."""
    text = json.dumps({**fields, "version": version}, indent=4, sort_keys=True)
    if not path.exists() or path.read_bytes() != text.encode():
        write_text(path, text)


def set_aside_if_damaged(result: Path) -> None:
    """asv would stop at it, and its figures can be written again from the store."""
    try:
        if result.exists():
            Results.load(str(result))
    except UNLOADABLE:
        result.rename(result.with_suffix(".damaged"))


def damage_in(results: Path) -> list[Damage]:
    """asv passes over these in silence."""
    damage = []
    for path in sorted(results.glob("*/*.json")):
        try:
            json.loads(path.read_bytes())
        except (OSError, ValueError, RecursionError):
            damage.append(Damage(path, "is damaged, so asv's explorer lacks its figures."))
    return damage
