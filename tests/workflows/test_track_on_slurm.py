import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gemmbench import store
from tests.conftest import ROOT

_CONF = Path(os.environ.get("SLURM_CONF", ""))
# Never on someone's real cluster.
pytestmark = pytest.mark.skipif(
    not (_CONF.is_file() and "gemmbench-trial" in _CONF.read_text()),
    reason="needs the one-node Slurm of scripts/with-slurm",
)
TRACK = ("track", "numpy-2.2.5..numpy-2.3.0", "--quick")


def accuracy(results):
    return {
        (place.machine, str(place.point), *m.key): (m.status, m.errors)
        for place, m in store.read_all(results).records
    }


def asv_errors(results):
    return {
        (path.name, name): dict(zip(row[1][0], row[0], strict=True))
        for path in results.glob("*/*-gemmbench-*.json")
        for name, row in json.loads(path.read_text())["results"].items()
        if name.endswith("track_error")
    }


def cancel_once_running(job):
    state = ["squeue", "--noheader", "--format=%T", f"--jobs={job}"]
    while subprocess.check_output(state, text=True).strip() == "PENDING":
        time.sleep(0.2)
    time.sleep(3)  # into its measuring
    subprocess.run(["scancel", job], check=True)


@pytest.mark.index
def test_a_range_with_a_job_killed_on_the_way_gives_what_a_local_run_does(cli):
    command = [sys.executable, "-m", "gemmbench", *TRACK, "--slurm", "--results", "cluster"]
    variables = {**os.environ, "PYTHONPATH": str(ROOT)}
    said = ""
    with subprocess.Popen(
        command, cwd=cli.folder, env=variables, stderr=subprocess.PIPE, text=True
    ) as run:
        for line in run.stderr:
            started = re.match(r"numpy-2.2.5: started Slurm job (\d+)", line)
            if started and "numpy-2.2.5: started" not in said:
                cancel_once_running(started[1])
            said += line
    print(said)
    assert run.returncode == 0 and said.count("died, and is run again") == 1

    assert cli(*TRACK, "--results", "local").returncode == 0
    cluster, local = cli.folder / "cluster", cli.folder / "local"
    assert len({key[1] for key in accuracy(cluster)}) == 3
    assert accuracy(cluster) == accuracy(local)
    assert asv_errors(cluster) == asv_errors(local) != {}
    assert (cluster / "benchmarks.json").read_text() == (local / "benchmarks.json").read_text()

    again = cli(*TRACK, "--slurm", "--results", "cluster")
    assert "Already stored: 3 of 3" in again.stderr and again.stderr.count("started") == 1


def test_a_job_that_slurm_refuses_is_a_wrong_call(cli):
    done = cli("track", "numpy-2.3.0", "--sbatch", "partition=nowhere")
    assert done.returncode == 2 and "invalid partition" in done.stderr.lower()
