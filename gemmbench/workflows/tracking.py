"""Opening a suite and working out what it lacks, for `track`, its jobs and `nightly`."""

import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gemmbench import store
from gemmbench.asv_plugin import driver, session
from gemmbench.model.history import Place
from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.stacks.builds import Build
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.worker import precompile
from gemmbench.workflows.cases import matching
from gemmbench.workflows.request import Request

_SUITE = """
suite = gemmbench.Suite({kernels!r}, gpu_shapes={shapes!r}, cpu_shapes={shapes!r})
globals().update(suite.benchmarks())
"""


class Plan(NamedTuple):
    """What a range needs, as seen from a host like those that will measure it."""

    places: dict[Point, Place]
    cases: dict[str, list[Case]]  # by line
    # The points that need a visit, each with the cases that it still needs measured.
    missing: dict[Point, list[Case]]


@contextlib.contextmanager
def opened(conf: Any, request: Request) -> Iterator[session.Session]:
    with tempfile.TemporaryDirectory() as scratch:
        if improvised := request.kernels_file or request.problems or not conf.benchmark_dir:
            files = _kernels_files(conf, request)
            conf.benchmark_dir = str(_write_suite(Path(scratch, "benchmarks"), files, request))
        now = session.for_config(conf)
        now.device, now.timeout = request.device or now.device, request.timeout
        now.is_own_suite = not improvised
        yield now


def _kernels_files(conf: Any, request: Request) -> list[Path | None]:
    """--shapes alone keeps the suite's kernels. None stands for the built-in ones."""
    if request.kernels_file or not (conf.benchmark_dir and Path(conf.benchmark_dir).is_dir()):
        return [request.kernels_file]
    own = session.for_config(conf)
    try:
        suites = own.suites
    except UsageError:  # its kernels may import what only a repository's commits have
        own.catalog.choose(request.repo, request.build)
        for line in own.commit_lines:
            own.resolve(line)
        suites = own.suites
    return list(dict.fromkeys(suite.kernels_file for suite in suites)) or [None]


def _write_suite(folder: Path, files: list[Path | None], request: Request) -> Path:
    folder.mkdir()
    (folder / "__init__.py").touch()
    shapes = list(map(str, request.problems))
    suites = (_SUITE.format(kernels=file and str(file), shapes=shapes) for file in files)
    (folder / "gemm.py").write_text("".join(["import gemmbench\n", *suites]), encoding="utf-8")
    return folder


def cases_by_line(
    now: session.Session, lines: Sequence[str], match: tuple[str, ...]
) -> dict[str, list[Case]]:
    if not now.suites:
        raise UsageError(f"{now.benchmark_dir} declares no gemmbench.Suite.")
    by_line = {
        line: [case for suite in now.suites for case in now.cases(line, suite)]
        for line in dict.fromkeys(lines)
    }
    kept = set(matching([case for cases in by_line.values() for case in cases], match))
    return {line: [case for case in cases if case in kept] for line, cases in by_line.items()}


def plan_of(
    now: session.Session, points: Sequence[Point], match: tuple[str, ...], *, fresh: bool
) -> Plan:
    cases = cases_by_line(now, [point.line for point in points], match)
    plan = Plan({point: now.place(point) for point in points}, cases, {})
    for point, place in plan.places.items():
        stored = {} if fresh else store.read_place(now.results, place)
        absent = [case for case in cases[point.line] if case.key not in stored]
        present = [stored[case.key] for case in cases[point.line] if case.key in stored]
        if absent or driver.lacks(now.results, place, present):
            plan.missing[point] = absent
    return plan


def build_ahead(now: session.Session, wanted: dict[Point, list[Case]]) -> None:
    """All points' builds at once, since one point has too few to fill a large machine."""
    gpu = find_gpu()
    builds: list[Build] = []
    if gpu is None or any(suite.kernels_file for suite in now.suites):
        return
    for point, cases in wanted.items():
        is_cutlass = now.catalog.library(point.line) == "cutlass"
        if is_cutlass and cases and now.device_of(point.line) == "cuda":
            try:
                builds += precompile.builds_for(cases, now.stack(point), gpu.arch)
            except Unavailable:
                continue  # reported when its turn comes
    precompile.build_all(list(dict.fromkeys(builds)))
