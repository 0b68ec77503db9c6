"""`gemmbench nightly`."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from gemmbench import store
from gemmbench.asv_plugin import driver
from gemmbench.asv_plugin.session import Session
from gemmbench.report import night as report
from gemmbench.report import site
from gemmbench.stacks.git import GitError
from gemmbench.stacks.stack import choose_device
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.files import require_writable, write_json
from gemmbench.verdicts.alarms import Night
from gemmbench.workflows import tracking
from gemmbench.workflows.jobs.points import PointJobs, Pools
from gemmbench.workflows.nightly.commits import commit_results
from gemmbench.workflows.nightly.rounds import Rounds
from gemmbench.workflows.nightly.settings import settings_of
from gemmbench.workflows.publish import write_site
from gemmbench.workflows.request import Request

_EXIT_CODES = {"safe": 0, "regressed": 1, "inconclusive": 3}
_REPORTS = "bisected"


def nightly(
    request: Request,
    span: str | None,
    results: Path | None,
    output: Path,
    *,
    minutes: float,
    summary: Path | None,
    commit: bool,
    pools: Callable[[], Pools | None],
) -> int:
    began, conf = time.monotonic(), driver.load_config(results)
    settings = settings_of(vars(conf))
    if span:
        settings = settings._replace(follow=[text.strip() for text in span.split(",")])
    site.require_replaceable(output)
    if summary := summary or _job_summary():
        require_writable(summary, "--summary")
    night = Night()
    with tracking.opened(conf, request) as now, tempfile.TemporaryDirectory() as reports:
        try:
            _require_expected_gpu(now)
            jobs = PointJobs(now, request, spread := pools())
            if spread and spread.remote and choose_device(now.device) != (now.device or "cuda"):
                raise UsageError(
                    "nightly confirms findings on the host that it runs on, so start it on a GPU "
                    "node, or pass --device cpu."
                )
            rounds = Rounds(now, jobs, settings, night, began, 60 * minutes, Path(reports))
            rounds.run(request.match)
        except (Unavailable, BrokenStack) as reason:
            night.doubts.append(f"Nothing could be measured: {reason}")
        if commit:
            _commit(now.results, night)
        try:
            write_site(conf, store.read_all(now.results), output)
            _add_reports(Path(reports), output, night)
        finally:  # a full disk must not hide a regression
            _tell(night, summary, request.json)
    return _EXIT_CODES[night.verdict]


def _job_summary() -> Path | None:
    return Path(name) if (name := os.environ.get("GITHUB_STEP_SUMMARY")) else None


def _require_expected_gpu(now: Session) -> None:
    """A broken driver must not turn the night into a quiet one on the CPU."""
    if choose_device(None) == "cuda":
        if now.device == "cuda":  # it is the default here, and numpy's line keeps to the CPU
            now.device = None
            os.environ.pop("GEMMBENCH_DEVICE", None)
    elif now.device == "cuda":
        raise Unavailable("a GPU was asked for, and there is none that torch can use.")
    elif not now.device and (gpu := _gpu_in(now.results)):
        raise Unavailable(
            f"the results were measured on a GPU ({gpu}), and there is none that torch can use. "
            "Pass --device cpu to measure on this CPU."
        )


def _gpu_in(results: Path) -> str | None:
    one_of_each = {path.parent: path for path in results.glob("*/*.jsonl")}.values()
    records = (record for path in one_of_each for record in store.read_file(path).records)
    return next(filter(None, (m.stack.get("gpu") for _, m in records)), None)


def _commit(results: Path, night: Night) -> None:
    if not (results.is_dir() and shutil.which("git")):
        return
    try:
        if done := commit_results(results, night.measured):
            night.notes.append(done)
    except GitError as error:
        night.doubts.append(f"The results are stored, but git would not commit them: {error}")


def _add_reports(reports: Path, output: Path, night: Night) -> None:
    for alarm in night.alarms:
        if (reports / alarm.id).is_dir():
            shutil.copytree(reports / alarm.id, output / _REPORTS / alarm.id, dirs_exist_ok=True)
            night.notes.append(f"A report to send upstream is in the site's {_REPORTS}/{alarm.id}.")


def _tell(night: Night, summary: Path | None, json: Path | None) -> None:
    print(f"\n{report.for_terminal(night)}")
    if json:
        write_json(json, report.as_json(night))
    if summary:
        summary.parent.mkdir(parents=True, exist_ok=True)
        with summary.open("a", encoding="utf-8", errors="replace") as file:
            file.write(report.as_markdown(night))
