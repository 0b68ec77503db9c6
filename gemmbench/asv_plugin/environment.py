"""asv's environment. It names the stack, and runs asv's own light processes in this Python."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from asv import util
from asv.environment import Environment

from gemmbench.asv_plugin import session
from gemmbench.asv_plugin.handover import Handover
from gemmbench.asv_plugin.repo import ReleaseRepo
from gemmbench.model.history import Place
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.stacks.machine import hardware, machine_name
from gemmbench.store import asv_files

# asv drops PYTHONPATH, so the package is imported first. Tying the process to its parent keeps a
# killed run from leaving a fork server behind.
_LAUNCH = (
    "import runpy, sys; sys.path[0] = sys.argv.pop(1); import gemmbench.support.processes as p; "
    "p.die_with_parent(); sys.path.pop(0); sys.argv.pop(0); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)


def machine_fields(device: str) -> dict[str, str]:
    """Only what is stable: asv splits a curve when any field changes."""
    return {"machine": machine_name(device), "hardware": hardware(device)}


class OverlayEnvironment(Environment):
    tool_name = "gemmbench"
    matches_python_fallback = False

    def __init__(self, conf: Any, python: str, requirements: Any, tagged_env_vars: Any) -> None:
        if requirements or tagged_env_vars:
            raise util.UserError(
                "gemmbench measures the stack that it is installed in, so it takes no matrix. "
                "Set variables in the shell, and install other packages beside it."
            )
        self.session = session.current()
        self.place: Place | None = None
        self.measurements: list[Measurement] = []  # of the point that asv is running
        self._requirements: dict[str, str] = {}  # asv's own __init__ reads it before setting it
        self._scratch = tempfile.TemporaryDirectory(prefix="gemmbench-")
        super().__init__(conf, "{}.{}".format(*sys.version_info), {}, {})

    @property
    def name(self) -> str:
        return asv_files.environment_name(self.place) if self.place else self.tool_name

    @property
    def requirements(self) -> dict[str, str]:
        return asv_files.requirements(self.place) if self.place else {}

    @property
    def installed_commit_hash(self) -> None:
        return None

    def create(self) -> None:
        """There is nothing to create: points are installed when they are measured."""

    def install_project(self, conf: Any, repo: ReleaseRepo, commit_hash: str) -> None:
        """Only notes the point, so that discovery installs nothing."""
        point: Point = repo.point(commit_hash)
        project = self.session.project
        self.place = project.place(point)
        if self.session.machine is not None:
            vars(self.session.machine).update(machine_fields(project.device_of(point.line)))
        asv_files.set_aside_if_damaged(asv_files.result_path(project.results, self.place))

    def run(self, args: list[str], **options: Any) -> Any:
        specs = {suite.kernels_file: suite.listed for suite in self.session.project.suites}
        handed = Handover(specs, self.measurements).write(Path(self._scratch.name, "handover"))
        variables = {**(options.pop("env", None) or os.environ), **handed}
        if args[1:2] in (["discover"], ["check"]):
            options["cwd"] = None  # where a suite's relative paths start
        home = str(Path(__file__).parents[2])
        return util.check_output(
            [sys.executable, "-c", _LAUNCH, home, *args], env=variables, **options
        )
