import errno
import fcntl
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from gemmbench import store
from gemmbench.model.spec import Spec
from gemmbench.stacks.releases import Releases
from gemmbench.workflows.config import Config
from gemmbench.workflows.jobs import merging
from gemmbench.workflows.jobs.points import PointJobs
from gemmbench.workflows.measuring import store_point
from gemmbench.workflows.project import Project
from gemmbench.workflows.request import Request
from gemmbench.workflows.suites import DeclaredSuite
from tests.histories import record
from tests.store.test_asv_files import asv_figures, listed

SPEC = Spec("gemm", "bfloat16", "bfloat16", "bfloat16", fingerprint="f")
PLACE = record(1).place


@pytest.fixture
def project(tmp_path):
    Releases(tmp_path).add({PLACE.point: "2025-01-01"})
    project = Project(Config(tmp_path, None, {}), Request())
    project.suites = [DeclaredSuite(None, [SPEC], {})]
    return project


def finished_job(project, problem, error, at=1, **fields):
    folder = project.results / f".jobs/job-{problem}-{at}"
    _, measurement = record(1, problem=problem, error=error, measured_at=f"day {at}", **fields)
    store.add(folder, PLACE, [measurement])
    return folder


def merge(project, folder):
    merging.merge(folder, project.results, partial(store_point, project))


def figures(project):
    """By problem: as gemmbench reads them, and as asv does."""
    ours = {m.problem: m.error for _, m in store.read_all(project.results).records}
    return ours, asv_figures(project.results, PLACE)


def test_runs_that_merge_at_once_lose_nothing_where_flock_does_not_work(project, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    errors = {f"{n}x8x8": n / 8 for n in range(1, 9)}
    folders = [finished_job(project, *pair) for pair in errors.items()]
    with ThreadPoolExecutor(len(folders)) as pool:
        list(pool.map(partial(merge, project), folders))
    assert figures(project) == (errors, errors)


@pytest.mark.parametrize("order", [1, -1])
def test_the_later_measurement_stands_in_whichever_order_they_arrive(project, order):
    folders = [finished_job(project, "8x8x8", error, at) for at, error in ((1, 0.5), (2, 0.25))]
    for folder in folders[::order]:
        merge(project, folder)
    assert figures(project) == ({"8x8x8": 0.25}, {"8x8x8": 0.25})


def test_a_crash_replaces_the_figure_before_it(project):
    merge(project, finished_job(project, "4x4x4", 0.5))
    merge(project, finished_job(project, "8x8x8", 0.5))
    merge(project, finished_job(project, "8x8x8", 0, 2, status="crashed"))
    assert figures(project)[1] == {"4x4x4": 0.5, "8x8x8": None}


def test_the_next_run_gathers_what_a_killed_one_left_and_breaks_its_lock(project, monkeypatch):
    folder = finished_job(project, "8x8x8", 0.5)
    (folder.parent / "lock").mkdir()
    (project.results / "benchmarks.json").write_text('{"cut sho')
    monkeypatch.setattr(merging, "_SECONDS_UNTIL_A_LOCK_IS_STALE", 0)
    PointJobs(project).measure({PLACE.point: []}, deadline=0)
    assert figures(project) == ({"8x8x8": 0.5}, {"8x8x8": 0.5})
    assert "gemm.gemm.track_error" in listed(project.results)
    assert (project.results / "benchmarks.damaged").read_text() == '{"cut sho'
