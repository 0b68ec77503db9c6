"""Running a module of this same gemmbench in another process."""

import sys
from pathlib import Path

# `python -m` would put the user's folder first on the import path, and might find another copy.
_LAUNCH = (
    "import runpy, sys; sys.path[0] = sys.argv.pop(1); import gemmbench.support.processes as p; "
    "p.die_with_parent(); sys.path.pop(0); runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def module_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-c", _LAUNCH, str(Path(__file__).parents[3]), module, *arguments]
