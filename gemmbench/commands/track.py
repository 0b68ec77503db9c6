"""`gemmbench track`."""

import tempfile
from pathlib import Path

from gemmbench import store
from gemmbench.asv_plugin import driver, session
from gemmbench.commands.publish import write_site
from gemmbench.commands.request import Request, require_device
from gemmbench.errors import Unavailable, UsageError
from gemmbench.files import write_json
from gemmbench.measure import ahead
from gemmbench.measure.record import Case
from gemmbench.report import site, terminal, words
from gemmbench.report.progress import say
from gemmbench.stacks.builds import Build
from gemmbench.stacks.lines import Point
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.stack import choose_device
from gemmbench.suite import matching
from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.history import curves_of

DEFAULT_RANGES = {
    "cuda": "cutlass-3.5.1..",
    "cpu": "numpy-2.1.3,numpy-2.2.6,numpy-2.3.0,numpy-2.3.5",
}
_SUITE = """import gemmbench

suite = gemmbench.Suite({kernels!r}, gpu_shapes={shapes!r}, cpu_shapes={shapes!r})
globals().update(suite.benchmarks())
"""


def track(
    request: Request, span: str | None, results: Path | None, output: Path, *, fresh: bool
) -> int:
    conf = driver.load_config(results)
    site.require_replaceable(output)
    device = choose_device(request.device)
    require_device(device)
    with tempfile.TemporaryDirectory() as scratch:
        if request.kernels_file or request.problems or not conf.benchmark_dir:
            conf.benchmark_dir = str(_write_suite(Path(scratch, "benchmarks"), request))
        now = session.for_config(conf)
        now.device, now.timeout = request.device or now.device, request.timeout
        points = now.resolve(
            span or DEFAULT_RANGES[now.device or device], request.repo, request.build
        )
        if not points:
            raise Unavailable(f"no release of {span} is known, and the package index lists none")
        now.named.update(points)
        cases = _cases(now, points, request.match)
        now.wanted = _missing(now, points, cases, fresh=fresh)
        if stored := len(points) - len(now.wanted):
            say(f"Already stored: {stored} of {len(points)} releases.")
        if now.wanted:
            _build_ahead(now, now.wanted)
            driver.run(conf, list(now.wanted))
        history = store.read_all(now.results)
        measured = _report(now, history, points, cases, request.json)
        if measured:
            write_site(conf, history, output)
    return 0 if measured else 3


def _write_suite(folder: Path, request: Request) -> Path:
    folder.mkdir()
    (folder / "__init__.py").touch()
    kernels = request.kernels_file and str(request.kernels_file)
    text = _SUITE.format(kernels=kernels, shapes=list(map(str, request.problems)))
    (folder / "gemm.py").write_text(text, encoding="utf-8")
    return folder


def _cases(
    now: session.Session, points: list[Point], match: tuple[str, ...]
) -> dict[str, list[Case]]:
    if not now.suites:
        raise UsageError(f"{now.benchmark_dir} declares no gemmbench.Suite.")
    by_line = {
        line: [case for suite in now.suites for case in now.cases(line, suite)]
        for line in {point.line for point in points}
    }
    kept = set(matching([case for cases in by_line.values() for case in cases], match))
    return {line: [case for case in cases if case in kept] for line, cases in by_line.items()}


def _missing(
    now: session.Session, points: list[Point], cases: dict[str, list[Case]], *, fresh: bool
) -> dict[Point, list[Case]]:
    """The points that need a visit, each with the cases that it still needs measured."""
    missing = {}
    for point in points:
        place = now.place(point)
        stored = {} if fresh else store.read_place(now.results, place)
        absent = [case for case in cases[point.line] if case.key not in stored]
        present = [stored[case.key] for case in cases[point.line] if case.key in stored]
        if absent or driver.lacks(now.results, place, present):
            missing[point] = absent
        elif not present:
            now.not_measured[point] = f"no kernel here uses {point.line}"
    return missing


def _build_ahead(now: session.Session, wanted: dict[Point, list[Case]]) -> None:
    """All points' builds at once, since one point has too few to fill a large machine."""
    gpu = find_gpu()
    builds: list[Build] = []
    if gpu is None or any(suite.kernels_file for suite in now.suites):
        return
    for point, cases in wanted.items():
        if point.line == "cutlass" and cases and now.device_of(point.line) == "cuda":
            try:
                builds += ahead.builds_for(cases, now.stack(point), gpu.arch)
            except Unavailable:
                continue  # reported when its turn comes
    ahead.build_all(builds)


def _report(
    now: session.Session,
    history: store.History,
    points: list[Point],
    cases: dict[str, list[Case]],
    json: Path | None,
) -> bool:
    """Prints this machine's part of the range, and says whether any of it was measured."""
    places = [now.place(point) for point in points]
    keys = {case.key for line in cases.values() for case in line}
    records = [r for r in history.records if r.place in places and r.measurement.key in keys]
    rows = []
    for curve in curves_of(records):
        changes = changes_of(curve)
        shown = [point for point in points if point.line == curve.line]
        print(terminal.history_report(curve, changes, shown), end="\n\n")
        rows += [
            {
                **{"kernel": change.kernel, "change": change.kind},
                **{"before": change.before and str(change.before), "after": str(change.after)},
                **{"problems": [step.after.problem for step in change.steps]},
                "sentence": words.sentence(change),
            }
            for change in changes
        ]
    for point, reason in now.not_measured.items():
        print(terminal.plain(f"Not measured: {point}: {reason}"))
    measured = sorted({r.place.point for r in records if r.measurement.status != "skipped"})
    if json:
        skipped = {str(point): reason for point, reason in now.not_measured.items()}
        report = {"schema": 1, "measured": list(map(str, measured)), "not_measured": skipped}
        write_json(json, {**report, "changes": rows})
    if not measured:
        print("Nothing could be measured.")
    return bool(measured)
