"""Against stand-ins for Slurm's commands. test_track_on_slurm.py uses the real ones."""

import os
from types import SimpleNamespace

import pytest

from gemmbench.support.errors import UsageError
from gemmbench.workflows.jobs import slurm
from gemmbench.workflows.jobs.job import PULSE
from gemmbench.workflows.jobs.sbatch import sbatch_options
from gemmbench.workflows.jobs.slurm import SlurmPool

pytest.importorskip("submitit")
COMMANDS = {
    "sbatch": 'env > variables; cp "$1" script; echo Submitted batch job 7',
    "squeue": 'echo "$@" > asked; [ -n "$SQUEUE_PARTITION" ] || . ./answer',
    "scancel": 'echo "$@" > cancelled',
    "srun": "",
}
NO_SUCH_JOB = 'case "$*" in *--jobs*) echo "error: Invalid job id specified"; exit 1; esac'


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    for name, script in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(slurm, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def start(*options, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        job = SlurmPool(sbatch_options(options, needs_gpu=True)).start(["true"], tmp_path / "job")

        def runs(answer="", after=100):
            (tmp_path / "answer").write_text(answer)
            clock.now += after
            return job.is_running()

        job.runs = runs
        return job

    return start


def test_options_beat_inherited_variables_and_the_others_still_count(cluster, tmp_path):
    beaten = {"SBATCH_PARTITION": "cpu", "SBATCH_TIMELIMIT": "1", "SBATCH_MEM_PER_CPU": "1G"}
    beaten |= {"SBATCH_ARRAY_INX": "0-3", "SBATCH_GRES": "gpu:8", "SBATCH_WAIT": "1"}
    of_our_job = {"SLURM_JOB_ID": "3", "SLURM_ARRAY_JOB_ID": "2", "SLURM_ARRAY_TASK_ID": "1"}
    kept = {"SBATCH_ACCOUNT": "ours", "SLURM_CONF": "theirs.conf"}
    cluster("partition=gpu", "time=9", "mem=8G", "gpus=1", **beaten, **of_our_job, **kept)
    seen = {line.partition("=")[0] for line in (tmp_path / "variables").read_text().splitlines()}
    assert seen & {*beaten, *of_our_job, *kept} == set(kept)
    assert "#SBATCH --partition=gpu" in (tmp_path / "script").read_text()
    assert os.environ["SBATCH_PARTITION"] == "cpu"


@pytest.mark.parametrize(("inherited", "asked"), [("gpu:a:1", "gpu:a:1"), ("tmp:9", "tmp:9,gpu:1")])
def test_a_job_gets_a_gpu_whatever_resources_are_inherited(monkeypatch, inherited, asked):
    monkeypatch.setenv("SBATCH_GRES", inherited)
    assert sbatch_options([], needs_gpu=True) == {"gres": asked}


def test_a_job_is_followed_on_its_own_cluster_whatever_the_users_filters(cluster, tmp_path):
    job = cluster("clusters=far", SQUEUE_PARTITION="other")
    assert job.runs("echo 7 RUNNING") and job.runs("exit 1") and not job.runs("echo 7 FAILED")
    job.close(answered=False)
    assert "--clusters=far" in (tmp_path / "asked").read_text()
    assert (tmp_path / "cancelled").read_text().split() == ["--clusters=far", "7"]
    with pytest.raises(UsageError, match="one cluster"):
        cluster("clusters=far,near")


def test_a_job_that_squeue_does_not_list_lives_as_long_as_its_pulse(cluster, tmp_path, capsys):
    job = cluster()
    assert job.runs() and job.runs()
    assert "still in the queue" in capsys.readouterr().err
    for beat in "012":
        (tmp_path / "job" / PULSE).write_text(beat)
        assert job.runs()
    assert job.runs(after=30) and not job.runs()


@pytest.mark.parametrize("answer", ["echo 7 COMPLETED", NO_SUCH_JOB])
def test_a_job_that_has_ended_gets_time_for_its_reply_to_show(cluster, answer):
    job = cluster()
    assert job.runs("echo 7 RUNNING") and job.runs(answer, after=30) and not job.runs(answer)
