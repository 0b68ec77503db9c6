"""Jobs on this host: one at a time on each GPU."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from gemmbench.stacks import nvml
from gemmbench.support import processes
from gemmbench.support.errors import Unavailable, UsageError

_VISIBLE = "CUDA_VISIBLE_DEVICES"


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
        (processes.stop if answered else processes.stop_gently)(self._process)
        self._free.append(self._gpu)


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, by their names to CUDA."""
    try:
        models = nvml.gpu_models()
    except nvml.NoAnswer as cause:
        raise Unavailable(
            f"--all-gpus needs an NVIDIA GPU, and none could be listed. NVML says: {cause}"
        ) from None
    # CUDA and NVML can number unlike GPUs differently, so a number tells no model.
    given = os.environ.get(_VISIBLE, ",".join(models)).split(",")
    names = [name for name in dict.fromkeys(map(str.strip, given)) if name not in ("", "-1")]
    if not (models and names):
        raise Unavailable("--all-gpus needs an NVIDIA GPU, and none was found")
    if len(kinds := sorted({models[name] for name in names if name in models})) > 1:
        raise UsageError(
            f"--all-gpus: a curve has one kind of GPU, and this host has {' and '.join(kinds)}. "
            f"Choose those of one kind with {_VISIBLE}."
        )
    return names
