"""Jobs on a Slurm cluster, through submitit."""

import contextlib
import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gemmbench.support import processes
from gemmbench.support.errors import UsageError

_JOB_NAME = "gemmbench"
_MOST_QUEUED = 64  # clusters limit how many jobs a user may have queued
_MINUTES = 60
_SECONDS_BETWEEN_QUERIES = 5
# A network file system can show a file this long after another host wrote it.
_SECONDS_FOR_A_REPLY_TO_SHOW = 60
# These would run a point more than once at a time, or hide its log.
_RESERVED = ("array", "nodes", "ntasks", "ntasks-per-node", "output", "error", "chdir", "wait")
_GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task")


def sbatch_options(texts: Sequence[str], *, needs_gpu: bool) -> dict[str, str | bool]:
    given: dict[str, str | bool] = {}
    for text in texts:
        if not (match := re.fullmatch(r"(?:--)?([a-z][a-z_-]+)(?:=(.+))?", text.strip())):
            raise UsageError(
                f"--sbatch takes one of sbatch's long options, such as partition=gpu, not {text!r}."
            )
        name = match[1].replace("_", "-")
        if name in _RESERVED:
            raise UsageError(f"--sbatch: gemmbench sets {name} itself, for one job a point.")
        given[name] = match[2] or True
    # A neighbour on the same GPU, or for CPU kernels on the same node, would disturb the timing.
    if needs_gpu:
        return given if given.keys() & _GPU_OPTIONS else {"gres": "gpu:1", **given}
    return given if "oversubscribe" in given else {"exclusive": True, **given}


class SlurmPool:
    size = _MOST_QUEUED

    def __init__(self, options: dict[str, str | bool]) -> None:
        try:
            import submitit
        except ImportError:
            raise UsageError("--slurm needs submitit. Run: pip install submitit") from None
        if absent := [name for name in ("sbatch", "srun", "squeue") if not shutil.which(name)]:
            raise UsageError(f"--slurm needs Slurm's {absent[0]}, which is not on PATH.")
        self._submitit: Any = submitit
        self._options = {name.replace("-", "_"): value for name, value in options.items()}
        self._states: dict[str, str] = {}
        self._asked_at = -math.inf

    def start(self, command: list[str], folder: Path) -> "_SlurmJob":
        executor = self._submitit.SlurmExecutor(folder)
        executor.update_parameters(
            job_name=_JOB_NAME,
            time=_MINUTES,
            wckey=None,  # submitit would name one that the cluster may not know
            stderr_to_stdout=True,
            use_srun=False,  # srun would not hand the task all of the job's cores
            additional_parameters=self._options,
        )
        try:
            # In place of submitit's own process, which would ignore a request to stop.
            job = executor.submit(os.execv, command[0], command)
        except self._submitit.core.utils.FailedJobError as error:
            raise UsageError(f"Slurm refused a job: {' '.join(str(error).split())}") from None
        self._states[job.job_id] = "PENDING"
        return _SlurmJob(job.job_id, self)

    def state(self, job_id: str) -> str:
        """From squeue: submitit asks sacct, which knows nothing on a cluster with no accounting."""
        if time.monotonic() - self._asked_at > _SECONDS_BETWEEN_QUERIES:
            query = ("--noheader", "--all", "--states=all", f"--user={os.getuid()}")
            # A controller that does not answer says nothing about its jobs.
            if (listing := _ask("squeue", *query, "--format=%i %T")) is not None:
                self._states = dict(re.findall(r"^([0-9]+) ([A-Z_]+)$", listing, re.MULTILINE))
            self._asked_at = time.monotonic()
        return self._states.get(job_id, "COMPLETED")


class _SlurmJob:
    _DEAD = (
        "BOOT_FAIL",
        "CANCELLED",
        "DEADLINE",
        "FAILED",
        "NODE_FAIL",
        "OUT_OF_MEMORY",
        "PREEMPTED",
        "TIMEOUT",
    )

    def __init__(self, job_id: str, pool: SlurmPool) -> None:
        self._id, self._pool, self.name = job_id, pool, f"Slurm job {job_id}"
        self._completed_at = math.inf

    def is_running(self) -> bool:
        state = self._pool.state(self._id)
        if state == "COMPLETED":
            self._completed_at = min(self._completed_at, time.monotonic())
        waited = time.monotonic() - self._completed_at
        return state not in self._DEAD and waited < _SECONDS_FOR_A_REPLY_TO_SHOW

    def close(self, *, answered: bool) -> None:
        if not answered:
            _ask("scancel", self._id)


def _ask(*command: str) -> str | None:
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        done = processes.run_tethered(command, timeout=60)
        return None if done.returncode else done.stdout
    return None
