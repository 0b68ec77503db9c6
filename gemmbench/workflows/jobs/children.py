"""Running a module of this same gemmbench in another process."""

import contextlib
import subprocess
import sys
from pathlib import Path
from typing import Any

from gemmbench.support import processes

# `python -m` would put the user's folder first on the import path, and might find another copy.
_LAUNCH = (
    "import runpy, sys; sys.path[0] = sys.argv.pop(1); import gemmbench.support.processes as p; "
    "p.die_with_parent(); sys.path.pop(0); runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)
_SECONDS_TO_WIND_DOWN = 10


def module_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-c", _LAUNCH, str(Path(__file__).parents[3]), module, *arguments]


def stop_gently(process: "subprocess.Popen[Any]") -> None:
    """Lets it stop its own compilers and workers first, which are in other process groups."""
    process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(_SECONDS_TO_WIND_DOWN)
    processes.stop(process)
