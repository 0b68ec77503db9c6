"""Jobs on a Slurm cluster, through submitit."""

import contextlib
import math
import os
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import Any

from gemmbench.support import processes
from gemmbench.support.errors import UsageError
from gemmbench.support.progress import warn
from gemmbench.workflows.jobs.job import PULSE, PULSE_SECONDS
from gemmbench.workflows.jobs.sbatch import submitting

_JOB_NAME = "gemmbench"
_MOST_QUEUED = 64  # clusters limit how many jobs a user may have queued
_MINUTES = 60
_SECONDS_BETWEEN_QUERIES = 5
# A network file system can show a file this long after another host wrote it.
_SECONDS_FOR_A_FILE_TO_SHOW = 60
# Beside Slurm's states: squeue says nothing of the job, or says that there is no such job.
_UNLISTED, _UNKNOWN = "unlisted", "unknown"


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
        self._options = options
        self._cluster = [f"--clusters={options['clusters']}"] if "clusters" in options else []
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
            additional_parameters={k.replace("-", "_"): v for k, v in self._options.items()},
        )
        try:
            with submitting(self._options):
                # In place of submitit's own process, which would ignore a request to stop.
                job = executor.submit(os.execv, command[0], command)
        except self._submitit.core.utils.FailedJobError as error:
            raise UsageError(f"Slurm refused a job: {' '.join(str(error).split())}") from None
        self._states[job.job_id] = "PENDING"
        return _SlurmJob(job.job_id, self, folder)

    def state(self, job_id: str) -> str:
        """From squeue: submitit asks sacct, which knows nothing on a cluster with no accounting."""
        if time.monotonic() - self._asked_at > _SECONDS_BETWEEN_QUERIES:
            # A controller that does not answer says nothing about its jobs.
            if (listed := self._listed(f"--user={os.getuid()}")) is not None:
                self._states = {job: listed.get(job) or self._alone(job) for job in self._states}
            self._asked_at = time.monotonic()
        return self._states[job_id]

    def forget(self, job_id: str, *, cancel: bool) -> None:
        del self._states[job_id]
        if cancel:
            _ask("scancel", *self._cluster, job_id)

    def _alone(self, job_id: str) -> str:
        """For one that the list leaves out, as it does on a cluster that keeps jobs private."""
        listed = self._listed(f"--jobs={job_id}")
        return (listed or {}).get(job_id, _UNLISTED)

    def _listed(self, which: str) -> dict[str, str] | None:
        query = ("--noheader", "--all", "--states=all", *self._cluster, which, "--format=%i %T")
        if (done := _ask("squeue", *query)) and not done.returncode:
            return dict(re.findall(r"^ *([0-9]+) ([A-Z_]+) *$", done.stdout, re.MULTILINE))
        is_unknown = done and "invalid job id" in done.stdout.lower()
        return {which.removeprefix("--jobs="): _UNKNOWN} if is_unknown else None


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

    def __init__(self, job_id: str, pool: SlurmPool, folder: Path) -> None:
        self._id, self._pool, self._folder = job_id, pool, folder
        self.name = f"Slurm job {job_id}"
        self._pulse, self._alive_at = "", time.monotonic()

    def is_running(self) -> bool:
        """Where Slurm does not say, the job's own pulse does."""
        state = self._pool.state(self._id)
        if state == _UNLISTED and not (self._pulse or any(self._folder.glob("*.out"))):
            warn(f"squeue does not list {self.name}, which is taken to be still in the queue.")
            self._alive_at = time.monotonic()
        if state not in (_UNLISTED, _UNKNOWN, "COMPLETED"):
            self._alive_at = time.monotonic()
            return state not in self._DEAD
        with contextlib.suppress(OSError):
            if (pulse := (self._folder / PULSE).read_text()) != self._pulse:
                self._pulse, self._alive_at = pulse, time.monotonic()
        return time.monotonic() - self._alive_at < _SECONDS_FOR_A_FILE_TO_SHOW + PULSE_SECONDS

    def close(self, *, answered: bool) -> None:
        self._pool.forget(self._id, cancel=not answered)


def _ask(*command: str) -> "subprocess.CompletedProcess[str] | None":
    # Such as SQUEUE_PARTITION, these are a user's filters, which would hide our jobs.
    variables = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        return processes.run_tethered(command, timeout=60, env=variables)
    return None
