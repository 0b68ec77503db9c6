import time
from functools import partial

import pynvml
import pytest

from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.workflows.jobs.local import LocalPool, visible_gpus
from gemmbench.workflows.jobs.sbatch import sbatch_options
from gemmbench.workflows.jobs.schedule import Died, run_tasks
from tests.conftest import ROOT
from tests.fake_nvml import FakeNvml
from tests.workflows.jobs import tasks


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    home = tmp_path / "jobs"
    home.mkdir()

    def run(pool, work, seconds=120):
        ended = run_tasks(pool, work, home, time.monotonic() + seconds)
        replies = {name: reply for name, reply, _ in ended}
        assert not list(home.iterdir())
        return replies

    return run


def test_every_gpu_works_at_once_and_none_has_two_jobs(run, tmp_path, capsys):
    (tmp_path / "held").mkdir()
    task = partial(tasks.hold_gpu, tmp_path / "held", 3)
    replies = run(LocalPool(["a", "b", "c"]), dict.fromkeys(range(5), task))
    assert len(replies) == 5 and set(replies.values()) == {"a", "b", "c"}
    assert "died" not in capsys.readouterr().err


def test_a_dead_job_is_run_again_but_not_for_ever_and_an_answer_is_final(run, tmp_path):
    work = {
        "once": partial(tasks.die, tmp_path / "once", 1),
        "always": partial(tasks.die, tmp_path / "always", 99),
        "refused": partial(tasks.refuse, tmp_path / "refused"),
    }
    replies = run(LocalPool(), work)
    assert replies["once"] == "survived"
    assert isinstance(replies["always"], Died) and "out of memory" in str(replies["always"])
    assert isinstance(replies["refused"], Unavailable)
    assert [len((tmp_path / name).read_text()) for name in work] == [2, 3, 1]


def test_the_deadline_stops_a_job_and_starts_no_more(run, tmp_path):
    work = {"hangs": tasks.hang, "next": partial(tasks.die, tmp_path / "next", 0)}
    assert run(LocalPool(), work, seconds=0.3) == {}
    assert not (tmp_path / "next").exists()


def test_the_visible_gpus_are_used_and_must_be_alike(monkeypatch):
    driver = FakeNvml(monkeypatch, models={"GPU-a": "H100", "GPU-b": "H100"})
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert visible_gpus() == ["GPU-a", "GPU-b"]
    driver.models["GPU-c"] = "T4"
    with pytest.raises(UsageError, match="H100 and T4"):
        visible_gpus()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1, 0,1")
    assert visible_gpus() == ["1", "0"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(Unavailable):
        visible_gpus()
    driver.fails_to_start = pynvml.NVML_ERROR_DRIVER_NOT_LOADED
    with pytest.raises(Unavailable, match="NVML says: Driver Not Loaded"):
        visible_gpus()


def test_a_slurm_job_has_its_gpu_or_its_node_to_itself():
    assert sbatch_options(["--time=9"], needs_gpu=True) == {"gres": "gpu:1", "time": "9"}
    assert sbatch_options(["gpus=h100:1"], needs_gpu=True) == {"gpus": "h100:1"}
    assert sbatch_options([], needs_gpu=False) == {"exclusive": True}
    for wrong in ("-p gpu", "nodes=2", "comment=a\nb"):
        with pytest.raises(UsageError, match="--sbatch"):
            sbatch_options([wrong], needs_gpu=True)
