"""Jobs on this host: one at a time on each GPU."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gemmbench import processes
from gemmbench.errors import Unavailable, UsageError
from gemmbench.spread.children import stop_gently

_VISIBLE = "CUDA_VISIBLE_DEVICES"
_QUERY = ("nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader")


class LocalPool:
    """With no GPUs named, it runs one job at a time, which sees what this process sees."""

    def __init__(self, gpus: Sequence[str] = ()) -> None:
        self._free: list[str | None] = [*gpus] or [None]
        self.size = len(self._free)

    def start(self, command: list[str], folder: Path) -> "_LocalJob":
        gpu = self._free.pop(0)
        variables = os.environ | ({_VISIBLE: gpu} if gpu else {})
        with (folder / "job.out").open("wb") as log:
            process = processes.start(command, stdout=log, stderr=log, env=variables)
        return _LocalJob(process, gpu, self._free)


class _LocalJob:
    def __init__(
        self, process: "subprocess.Popen[bytes]", gpu: str | None, free: list[str | None]
    ) -> None:
        self._process, self._gpu, self._free = process, gpu, free
        self.name = f"job {process.pid}" + (f" on {gpu}" if gpu else "")

    def is_running(self) -> bool:
        return self._process.poll() is None

    def close(self, *, answered: bool) -> None:
        (processes.stop if answered else stop_gently)(self._process)
        self._free.append(self._gpu)


def gpus_named(text: str) -> list[str]:
    """`all`, or numbers among the GPUs that this process may use, by their names to CUDA."""
    visible = _visible_gpus()
    if not visible:
        raise Unavailable("--gpus needs an NVIDIA GPU, and none was found")
    numbers = [str(number) for number in range(len(visible))]
    words = [word.strip() for word in text.split(",")]
    if words != ["all"] and not set(words) <= set(numbers):
        raise UsageError(f"--gpus takes all, or numbers out of {','.join(numbers)}, not {text!r}.")
    chosen = dict(visible if words == ["all"] else (visible[int(word)] for word in words))
    if len(models := sorted(set(chosen.values()) - {""})) > 1:
        raise UsageError(
            f"--gpus: a curve has one kind of GPU, and these are {' and '.join(models)}. "
            "Name those of one kind."
        )
    return list(chosen)


def _visible_gpus() -> list[tuple[str, str]]:
    """Each one's name to CUDA, and its model if that can be told."""
    try:
        done = processes.run_tethered(_QUERY, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return []
    rows = [line.split(", ", 2) for line in done.stdout.splitlines() if not done.returncode]
    models = {row[1]: row[2] for row in rows if len(row) == 3}
    if _VISIBLE not in os.environ:
        return list(models.items())
    # CUDA and nvidia-smi can number unlike GPUs differently, so a number tells no model.
    names = [name.strip() for name in os.environ[_VISIBLE].split(",")]
    return [(name, models.get(name, "")) for name in names if models and name and name != "-1"]
