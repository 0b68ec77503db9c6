"""`track` on a real repository, with workers whose times the test decides."""

import json
import pickle
from dataclasses import replace

import pytest

from gemmbench import store
from gemmbench.model.code import KernelCode
from gemmbench.model.measurement import Measurement
from gemmbench.report import words
from gemmbench.stacks import listings
from gemmbench.stacks.cache import cache_dir
from gemmbench.support.files import write_text
from gemmbench.worker import protocol
from gemmbench.workflows import launched_code
from gemmbench.workflows.config import load_config
from gemmbench.workflows.jobs import points as point_jobs
from gemmbench.workflows.jobs.local import LocalPool
from gemmbench.workflows.request import Request
from gemmbench.workflows.track import track
from tests.fake_workers import fake_workers
from tests.repositories import Repo

KERNELS = 'import gemmbench\n@gemmbench.kernel(shapes="8x8x8")\ndef mine(a, b):\n    return a @ b\n'
LAUNCH = {"grid": (1, 1, 1), "block": (32, 1, 1), "resident_warps": 1}
LAUNCH |= {"registers": 32, "spill_bytes": 0, "shared_bytes": 0}


class Line:
    """Each commit's file `ms` holds its time. Stored times also have `bias` in them."""

    def __init__(self, folder, patch):
        patch.chdir(folder)
        self.repo, self.bias, self.results = Repo(folder / "repo"), 1, folder / "results"
        self.file = self.repo.folder / "kernels.py"
        self.file.write_text(KERNELS)
        self.asked = fake_workers(patch, self._seconds)

    def _seconds(self, stack, problem):
        alone = isinstance(self.asked[-1], protocol.Measure)
        return float((stack.trees[0].folder / "ms").read_text()) / 1e3 * (self.bias if alone else 1)

    def commit(self, ms, **files):
        return self.repo.commit({"ms": str(ms), **files})

    def track(self, span, fresh=False, pools=None):
        self.asked.clear()
        request = Request(kernels_file=self.file, device="cpu", repo=str(self.repo.folder))
        result = track(load_config(), request, span, fresh=fresh, pools=pools)
        return [change for _, changes in result.curves for change in changes]

    @property
    def answers(self):
        return [a for _, m in store.read_all(self.results).records for a in m.side_by_side]


@pytest.fixture
def line(tmp_path, monkeypatch):
    return Line(tmp_path, monkeypatch)


def test_a_step_too_small_for_stored_times_is_settled_once(line):
    commits = [line.commit(ms) for ms in (1, 1, 1.3)]
    (change,) = line.track(",".join(commits))
    assert (change.kind, change.after.commit) == ("slower", commits[2])
    assert "is 30% slower" in words.sentence(change)
    (answer,) = line.answers
    assert (answer.format, answer.against, answer.ratio) == (1, commits[1], 1.3)
    assert [c.id for c in line.track(",".join(commits))] == [change.id]
    assert not line.asked


def test_a_point_that_is_tracked_alone_is_held_against_the_one_stored_before_it(line):
    first, second, third = (line.commit(ms) for ms in (1, 1.3, 1.3))
    line.track(first)
    (change,) = line.track(second)
    assert (change.kind, change.before.commit, change.after.commit) == ("slower", first, second)
    assert [c.id for c in line.track(f"{second},{third}")] == [change.id]
    assert line.track(first) == line.track(third) == []


def test_a_neighbour_from_an_earlier_run_refutes_a_step_that_the_host_made(line):
    first, second = line.commit(1), line.commit(1)
    line.track(first)
    line.bias = 3
    line.track(second)
    assert [answer.speed for answer in line.answers] == ["same"]
    assert line.track(f"{first},{second}") == []


def test_a_run_that_is_interrupted_while_settling_leaves_it_to_the_next(line, monkeypatch):
    span = f"{line.commit(1)},{line.commit(1.3)}"

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(protocol, "JudgeTimedCalls", interrupt)
        line.track(span)
    assert [change.kind for change in line.track(span)] == ["slower"]
    assert not any(isinstance(request, protocol.Measure) for request in line.asked)


def test_an_edit_of_the_kernels_file_is_not_refuted_by_running_todays_on_both_sides(line):
    line.track(first := line.commit(1))
    second, line.bias = line.commit(1, **{"kernels.py": KERNELS + "# slower\n"}), 3
    assert [change.kind for change in line.track(f"{first},{second}")] == ["slower"]
    assert "kernels file itself" in line.answers[0].reason


def test_the_code_of_a_change_is_stored_once_with_its_listings(line, monkeypatch):
    def read(runner, wanted):
        code = KernelCode("gemm", digest=runner.stack.points[0].commit[:16], **LAUNCH)
        write_text(cache_dir(listings.FOLDER, listings.file_name(code)), "HGMMA")
        for _, m in wanted:
            m.code = (code,)

    def launching(measurement, case):
        return replace(as_of(measurement, case), launches=[{"name": "gemm"}])

    as_of = Measurement.as_of
    monkeypatch.setattr(Measurement, "as_of", launching)
    monkeypatch.setattr(launched_code, "read", read)
    commits = line.commit(1), line.commit(1.3)
    (change,) = line.track(",".join(commits))
    digests = [m.code[0].digest for m in change.largest.timed]
    assert digests == [commit[:16] for commit in commits] and change.largest.settled
    assert {path.name for path in line.results.glob("*/listings/*")} == {
        f"{digest}.sass.gz" for digest in digests
    }
    monkeypatch.delattr(launched_code, "read")
    line.track(",".join(commits))


def test_an_answer_of_a_newer_format_is_reported_and_kept(line):
    line.track(f"{line.commit(1)},{line.commit(1.3)}")
    (path,) = (p for p in line.results.glob("*/*.jsonl") if '"against"' in p.read_text())
    row = json.loads(path.read_text())
    row["side_by_side"][0]["format"] = 2
    path.write_text(json.dumps(row))
    assert "newer gemmbench" in str(store.read_all(line.results).damage[0])


def test_on_a_cluster_a_job_settles_it(line, monkeypatch):
    ran = []

    def run_here(pool, tasks, home, deadline):
        for name, task in tasks.items():
            ran.append(str(name))
            (folder := home / f"job-{len(ran)}").mkdir()
            yield name, pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(task))(folder))), folder

    monkeypatch.setattr(point_jobs, "run_tasks", run_here)
    pools = point_jobs.Pools(LocalPool(), LocalPool(), remote=True)
    (change,) = line.track(f"{line.commit(1)},{line.commit(1.3)}", pools=pools)
    assert (change.kind, ran[-1]) == ("slower", f"{change.after} beside {change.before}")
