import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gemmbench import store
from gemmbench.model.problem import Problem
from gemmbench.store.asv_files import result_path
from gemmbench.workflows.config import load_config
from gemmbench.workflows.jobs.local import LocalPool
from gemmbench.workflows.jobs.points import Pools
from gemmbench.workflows.request import Request
from gemmbench.workflows.track import track
from tests.conftest import ROOT

pytestmark = pytest.mark.index

# Wrong on one real release, and held there until the test lets go.
KERNELS = """
    import os, pathlib, time
    import numpy, gemmbench

    @gemmbench.kernel(dtype="float32", uses="numpy")
    def mine(a, b):
        if numpy.__version__ == "2.2.6":
            if pathlib.Path("hold").exists():
                pathlib.Path("worker").write_text(str(os.getpid()))
                time.sleep(1000)
            return a @ b * 2
        return a @ b

    @gemmbench.kernel(dtype="float32", uses="triton")
    def of_another_line(a, b):
        return a @ b
"""
TRACK = (
    "track",
    "numpy-2.2.5..numpy-2.2.6",
    "--kernels=kernels.py",
    "--shapes=32x32x32",
    "--quick",
)


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_gone(pid):
    status = Path(f"/proc/{pid}/status")
    try:
        return "zombie" in status.read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.mark.slow
def test_a_killed_run_loses_only_the_point_in_progress_and_the_next_resumes(cli):
    cli.write("kernels.py", KERNELS)
    results, worker = cli.folder / "results", cli.folder / "worker"
    (cli.folder / "hold").touch()
    variables = {**os.environ, "PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"}
    with subprocess.Popen(
        [sys.executable, "-m", "gemmbench", *TRACK], cwd=cli.folder, env=variables
    ) as run:
        wait_for(lambda: run.poll() is not None or (worker.exists() and worker.read_text()))
        run.send_signal(signal.SIGKILL)
    wait_for(lambda: is_gone(worker.read_text()))
    (first,) = store.read_all(results).records
    assert str(first.place.point) == "numpy-2.2.5"
    assert first.measurement.stack["numpy"] == "2.2.5"

    (cli.folder / "hold").unlink()
    (asv_file,) = results.glob("*/*-gemmbench-*.json")
    asv_file.write_text(asv_file.read_text()[:100])
    done = cli(*TRACK, "--json", "out.json")
    assert done.returncode == 0
    assert "mine is wrong from numpy-2.2.6 (after numpy-2.2.5)" in done.stdout
    assert first in store.read_all(results).records
    assert "gemm.mine.track_error" in json.loads(asv_file.read_text())["results"]
    assert json.loads((cli.folder / "out.json").read_text())["changes"][0]["change"] == "broke"
    finding = json.loads((cli.folder / "site/findings.json").read_text())["findings"][0]
    assert (finding["first_bad"], finding["fixed_in"]) == ("numpy-2.2.6", None)
    assert finding["after"] == pytest.approx(1)

    again = cli(*TRACK, PIP_NO_INDEX="1")
    assert again.returncode == 0 and "Already stored: 2 of 2" in again.stderr


@pytest.mark.slow
def test_jobs_on_other_hosts_store_their_point_and_asvs_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    request = Request(
        match=("strided",), problems=(Problem.parse("8x8x8"),), device="cpu", quick=True
    )
    pools, config = Pools(LocalPool(), LocalPool(), remote=True), load_config()
    result = track(config, request, "numpy-2.2.6", fresh=False, pools=pools)
    ((place, m),) = result.history.records
    assert (result.measured, m.stack["numpy"], m.probes) == ([place.point], "2.2.6", "quick")
    rows = json.loads(result_path(config.results, place).read_text())["results"]
    assert rows["gemm.numpy_strided.track_error"][:2] == [[m.error], [["'8x8x8'"]]]
    assert [path.name for path in (config.results / ".jobs").iterdir()] == [".gitignore"]


def test_a_release_that_cannot_be_had_is_listed_as_not_measured(cli):
    (cli.folder / "results").mkdir()
    cli.write(
        "results/releases.jsonl", '{"format": 1, "point": "numpy-1.99.0", "date": "2024-01-01"}'
    )
    done = cli("track", "numpy-1.99.0", PIP_NO_INDEX="1")
    assert done.returncode == 3 and "Not measured: numpy-1.99.0" in done.stdout
    assert not list(cli.folder.glob("results/*/*"))


def test_prepare_fills_a_cache_for_a_host_with_another_python(cli):
    done = cli("prepare", "numpy-2.2.6", "--python", "3.13", GEMMBENCH_CACHE="carried")
    assert done.returncode == 0
    assert [path.name[:17] for path in (cli.folder / "carried/wheels").iterdir()] == [
        "numpy-2.2.6-cp313"
    ]


def test_spreading_with_no_gpu_or_in_two_ways_is_refused(cli):
    done = cli("track", "--all-gpus", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 3 and "needs an NVIDIA GPU" in done.stderr
    assert cli("track", "--all-gpus", "--slurm").returncode == 2
