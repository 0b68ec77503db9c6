"""Which BLAS or cuBLAS the installed stack loads, asked of a process that starts as a worker."""

import functools
import importlib
import json
import subprocess
import sys
from pathlib import Path

from gemmbench.stacks import blas, lines
from gemmbench.stacks.blas import Blas
from gemmbench.stacks.distributions import distribution
from gemmbench.stacks.stack import Stack
from gemmbench.support.processes import run_tethered

_SECONDS = 300  # torch can take minutes to import from a network file system
_ANSWER = "loaded: "
# gemmbench's folder leaves the path once it is imported, since it may hold another numpy.
_CODE = (
    "import sys; sys.path[0] = sys.argv[1]; import gemmbench; del sys.path[0]; "
    "from gemmbench.stacks.blas_probe import answer; answer(sys.argv[2])"
)


def installed_blas(device: str) -> Blas | None:
    """None if it cannot be told."""
    return _ask(device, tuple(Stack().environment(device).items()))


@functools.cache
def _ask(device: str, environment: tuple[tuple[str, str], ...]) -> Blas | None:
    command = [sys.executable, "-c", _CODE, str(Path(__file__).parents[2]), device]
    try:
        output = run_tethered(command, _SECONDS, env=dict(environment)).stdout
    except subprocess.TimeoutExpired:
        return None
    answers = (line for line in output.splitlines() if line.startswith(_ANSWER))
    return next((Blas(*json.loads(line.removeprefix(_ANSWER))) for line in answers), None)


def answer(device: str) -> None:
    if found := _cublas() if device == "cuda" else blas.under_numpy():
        print(_ANSWER + json.dumps(found))


def _cublas() -> Blas | None:
    importlib.import_module("torch")
    line = lines.get("cublas")
    if (found := line.found("cuda", under_test=False)) is None:
        return None
    wheels = {package.version for package in map(distribution, line.packages) if package}
    return Blas(found.version, displaces=bool(wheels) and found.version not in wheels)
