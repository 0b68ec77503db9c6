"""What sbatch is asked for. Its variables would beat the options in a job's script."""

import contextlib
import os
import re
from collections.abc import Collection, Iterator, Sequence

from gemmbench.support.errors import UsageError

# These would run a point more than once at a time, or hide its log.
_RESERVED = ("array", "nodes", "ntasks", "ntasks-per-node", "output", "error", "chdir", "wait")
_GPU_OPTIONS = ("gres", "gpus", "gpus-per-node", "gpus-per-task")
# Options that are ways to ask for the same thing, so that one given here replaces them all.
_ALIKE = (_GPU_OPTIONS, ("mem", "mem-per-cpu", "mem-per-gpu"), ("exclusive", "oversubscribe"))
# An option's variable is SBATCH_ and its name, but for these.
_IRREGULAR = {
    "array": ("SBATCH_ARRAY_INX",),
    "clusters": ("SBATCH_CLUSTERS", "SLURM_CLUSTERS"),
    "hint": ("SBATCH_HINT", "SLURM_HINT"),
    "mem": ("SBATCH_MEM_PER_NODE",),
    "no-requeue": ("SBATCH_REQUEUE",),
    "requeue": ("SBATCH_NO_REQUEUE",),
    "switches": ("SBATCH_REQ_SWITCH",),
    "time": ("SBATCH_TIMELIMIT",),
}
# How to reach the cluster. Slurm's other variables describe the job that this process runs in.
_NOT_OF_A_JOB = ("SLURM_CONF", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_SACK_")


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
    if re.search(",|^all$", str(given.get("clusters", ""))):
        raise UsageError("--sbatch: name one cluster, since a job's number tells it only there.")
    # A neighbour on the same GPU, or for CPU kernels on the same node, would disturb the timing.
    if needs_gpu:
        return given if given.keys() & _GPU_OPTIONS else _usual_gpu() | given
    return given if "oversubscribe" in given else {"exclusive": True, **given}


def _usual_gpu() -> dict[str, str | bool]:
    """One of any kind, unless the user's variables already ask for some."""
    inherited = {name: os.environ.get(_variables(name)[0], "") for name in _GPU_OPTIONS}
    asked: dict[str, str | bool] = {name: value for name, value in inherited.items() if value}
    if asked.keys() - {"gres"} or "gpu" in inherited["gres"]:
        return asked
    return {"gres": f"{inherited['gres']},gpu:1".removeprefix(",")}


@contextlib.contextmanager
def submitting(options: Collection[str]) -> Iterator[None]:
    """Hides from sbatch what would override these options, and the job that we may be in."""
    alike = [name for group in _ALIKE if not set(group).isdisjoint(options) for name in group]
    # Without export, a job would lack the variables that are part of the stack.
    names = {name for one in (*options, *alike, *_RESERVED, "export") for name in _variables(one)}
    if os.environ.keys() & {"SLURM_JOB_ID", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"}:
        of_a_job = (name for name in os.environ if re.match("SLURMD?_|SRUN_|SUBMITIT_", name))
        names.update(name for name in of_a_job if not name.startswith(_NOT_OF_A_JOB))
    hidden = {name: os.environ.pop(name) for name in names if name in os.environ}
    try:
        yield
    finally:
        os.environ.update(hidden)


def _variables(option: str) -> tuple[str, ...]:
    return (f"SBATCH_{option.upper().replace('-', '_')}", *_IRREGULAR.get(option, ()))
