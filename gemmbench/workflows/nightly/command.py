"""`gemmbench nightly`."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from gemmbench import store
from gemmbench.stacks.git import GitError
from gemmbench.stacks.stack import choose_device
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.verdicts.alarms import Night
from gemmbench.workflows.config import Config
from gemmbench.workflows.jobs.points import PointJobs, Pools
from gemmbench.workflows.nightly.commits import commit_results
from gemmbench.workflows.nightly.reports import reports_of
from gemmbench.workflows.nightly.rounds import Rounds
from gemmbench.workflows.nightly.settings import settings_of
from gemmbench.workflows.project import Project
from gemmbench.workflows.request import Request


def nightly(
    config: Config,
    request: Request,
    span: str | None,
    *,
    minutes: float,
    commit: bool,
    find_pools: Callable[[], Pools | None],
) -> Night:
    """Pools are found here, so that a lost GPU is a doubt."""
    began, settings = time.monotonic(), settings_of(config.values)
    if span:
        settings = settings._replace(follow=[text.strip() for text in span.split(",")])
    project, night = Project(config, request), Night()
    try:
        project.device = _device_tonight(project)
        pools = find_pools()
        if pools and pools.remote and choose_device(project.device) != (project.device or "cuda"):
            raise UsageError(
                "nightly confirms findings on the host that it runs on, so start it on a GPU "
                "node, or pass --device cpu."
            )
        jobs, reports = PointJobs(project, pools), reports_of(project.results)
        Rounds(project, jobs, settings, night, began, 60 * minutes, reports).run()
    except (Unavailable, BrokenStack) as reason:
        night.doubts.append(f"Nothing could be measured: {reason}")
    if commit:
        _commit(project.results, night)
    return night


def _device_tonight(project: Project) -> str | None:
    """A broken driver must not turn the night into a quiet one on the CPU."""
    if choose_device(None) == "cuda":
        # The GPU is the default here. Leaving it unsaid keeps numpy's line on the CPU.
        return None if project.device == "cuda" else project.device
    if project.device == "cuda":
        raise Unavailable("a GPU was asked for, and there is none that torch can use.")
    if not project.device and (gpu := _gpu_in(project.results)):
        raise Unavailable(
            f"the results were measured on a GPU ({gpu}), and there is none that torch can use. "
            "Pass --device cpu to measure on this CPU."
        )
    return project.device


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
