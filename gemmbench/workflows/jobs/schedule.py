"""Keeping a pool busy with tasks, and running again each job that dies."""

import math
import pickle
import shutil
import tempfile
import time
from collections import deque
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from gemmbench.support.disks import naming
from gemmbench.support.progress import plain, say
from gemmbench.workflows.jobs.children import module_command
from gemmbench.workflows.jobs.job import REPLY, TASK

_ATTEMPTS = 3
_POLL_SECONDS = 0.05
_Name = TypeVar("_Name")
# It is pickled, and called in the job with the job's folder.
Task = Callable[[Path], Any]


class Job(Protocol):
    name: str

    def is_running(self) -> bool: ...

    def close(self, *, answered: bool) -> None:
        """Frees its place in the pool."""


class Pool(Protocol):
    size: int

    def start(self, command: list[str], folder: Path) -> Job:
        """What the command prints goes to a *.out file in the folder."""


class Died(Exception):
    """In place of a reply, when every attempt died."""


class _Attempt(NamedTuple):
    number: int
    job: Job
    folder: Path


def run_tasks(
    pool: Pool, tasks: Mapping[_Name, Task], home: Path, deadline: float = math.inf
) -> Generator[tuple[_Name, Any, Path], None, None]:
    """Yields each task's name, reply and folder as it ends. The deadline stops all the rest."""
    waiting = deque((name, 1) for name in tasks)
    running: dict[_Name, _Attempt] = {}
    try:
        while (waiting or running) and time.monotonic() < deadline:
            if waiting and len(running) < pool.size:
                name, number = waiting.popleft()
                running[name] = _start(pool, tasks[name], home, number)
                say(f"{name}: started {running[name].job.name}")
            time.sleep(_POLL_SECONDS)
            for name, (number, job, folder) in list(running.items()):
                # In this order, since a job can answer and end between the two questions.
                alive, answered = job.is_running(), (folder / REPLY).exists()
                if alive and not answered:
                    continue
                job.close(answered=answered)
                del running[name]
                if answered:
                    yield name, pickle.loads((folder / REPLY).read_bytes()), folder
                elif number < _ATTEMPTS:
                    say(f"{name}: {job.name} died, and is run again. {_last_words(folder)}".strip())
                    waiting.appendleft((name, number + 1))
                else:
                    reason = f"its job died {_ATTEMPTS} times. {_last_words(folder)}"
                    yield name, Died(reason.strip()), folder
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        for attempt in running.values():
            attempt.job.close(answered=False)
            if not (attempt.folder / REPLY).exists():  # else the next run gathers it
                shutil.rmtree(attempt.folder, ignore_errors=True)


def _start(pool: Pool, task: Task, home: Path, number: int) -> _Attempt:
    folder = Path(tempfile.mkdtemp(dir=home, prefix="job-")).resolve()
    try:
        with naming(folder):
            (folder / TASK).write_bytes(pickle.dumps(task))
            job = pool.start(module_command("gemmbench.workflows.jobs.job", str(folder)), folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return _Attempt(number, job, folder)


def _last_words(folder: Path) -> str:
    logs = "".join(path.read_text(errors="replace") for path in sorted(folder.glob("*.out")))
    lines = logs.strip().splitlines()
    return plain(f"Its last words: {lines[-1][:300]}") if lines else ""
