import errno
import fcntl
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from asv.results import Results

from gemmbench import store
from gemmbench.workflows.jobs import merging
from tests.histories import record

NAME = "gemm.gemm.track_error"


def finished_job(tmp_path, problem, error, at=1, **fields):
    """What a job leaves for one problem, with asv's file written by asv."""
    private, folder = tmp_path / f"{problem}-{at}", tmp_path / f"results/.jobs/job-{problem}-{at}"
    place, m = record(1, problem=problem, error=error or 0, measured_at=f"day {at}", **fields)
    store.add(private, place, [m])
    asv = Results({"machine": "gpu"}, {}, place.point.hash, 0, "3.12", "env", {})
    asv._results[NAME], asv._benchmark_params[NAME] = [error], [[repr(problem)]]
    asv._stats[NAME], asv._benchmark_version[NAME] = [{"q_25": error}], "f"
    asv._started_at[NAME] = at
    asv.save(str(private))
    listing = {NAME: {"params": [[repr(problem)]], "version": "f"}, "version": 2}
    (private / "benchmarks.json").write_text(json.dumps(listing))
    merging.pack(private, folder)
    return folder


def figures(results):
    """By problem: as gemmbench reads them, and as asv does."""
    ours = {m.problem: m.error for _, m in store.read_all(results).records}
    (path,) = results.glob("gpu/*-env.json")
    asv, params = Results.load(str(path)), [list(map(repr, ours))]
    values, stats = asv.get_result_value(NAME, params), asv.get_result_stats(NAME, params)
    assert [(one or {}).get("q_25") for one in stats] == values
    return ours, dict(zip(ours, values, strict=True))


def test_runs_that_merge_at_once_lose_nothing_where_flock_does_not_work(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    results, errors = tmp_path / "results", {f"{n}x8x8": n / 8 for n in range(1, 9)}
    folders = [finished_job(tmp_path, *pair) for pair in errors.items()]
    with ThreadPoolExecutor(len(folders)) as pool:
        list(pool.map(lambda folder: merging.merge(folder, results), folders))
    assert figures(results) == (errors, errors)
    listed = json.loads((results / "benchmarks.json").read_text())[NAME]["params"][0]
    assert sorted(listed) == list(map(repr, errors))


@pytest.mark.parametrize("order", [1, -1])
def test_the_later_measurement_stands_in_whichever_order_they_arrive(tmp_path, order):
    folders = [finished_job(tmp_path, "8x8x8", error, at) for at, error in ((1, 0.5), (2, 0.25))]
    for folder in folders[::order]:
        merging.merge(folder, tmp_path / "results")
    assert figures(tmp_path / "results") == ({"8x8x8": 0.25}, {"8x8x8": 0.25})


def test_a_crash_replaces_the_figure_before_it(tmp_path):
    merging.merge(finished_job(tmp_path, "4x4x4", 0.5), tmp_path / "results")
    merging.merge(finished_job(tmp_path, "8x8x8", 0.5), tmp_path / "results")
    merging.merge(finished_job(tmp_path, "8x8x8", None, 2, status="crashed"), tmp_path / "results")
    assert figures(tmp_path / "results")[1] == {"4x4x4": 0.5, "8x8x8": None}


def test_the_next_run_gathers_what_a_killed_one_left_and_breaks_its_lock(tmp_path, monkeypatch):
    results, folder = tmp_path / "results", finished_job(tmp_path, "8x8x8", 0.5)
    (folder.parent / "lock").mkdir()
    (results / "benchmarks.json").write_text('{"cut sho')
    monkeypatch.setattr(merging, "_SECONDS_UNTIL_A_LOCK_IS_STALE", 0)
    merging.jobs_folder(results)
    assert figures(results) == ({"8x8x8": 0.5}, {"8x8x8": 0.5})
    assert (results / "benchmarks.damaged").read_text() == '{"cut sho'
