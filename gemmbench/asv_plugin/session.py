"""One asv command's state, which its repository, environment and hooks share."""

import os
import runpy
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gemmbench.asv_plugin import benchmarks
from gemmbench.errors import UsageError
from gemmbench.measure.client import DEFAULT_TIMEOUT
from gemmbench.measure.record import Case
from gemmbench.stacks.install import stack_with
from gemmbench.stacks.lines import LINES, Point
from gemmbench.stacks.machine import machine_name
from gemmbench.stacks.releases import Releases
from gemmbench.stacks.stack import Stack, choose_device, curve_of
from gemmbench.store import Place
from gemmbench.suite import Tracked

_current: "Session | None" = None


@dataclass
class Session:
    results: Path
    benchmark_dir: Path
    device: str | None = field(default_factory=lambda: os.environ.get("GEMMBENCH_DEVICE") or None)
    timeout: float = DEFAULT_TIMEOUT
    # The cases to measure at each point. Without this, asv's own selection decides.
    wanted: dict[Point, list[Case]] | None = None
    # Only these may be given an environment of their own.
    named: set[Point] = field(default_factory=set)
    not_measured: dict[Point, str] = field(default_factory=dict)
    # asv's record of the machine, which follows the device of the line being measured.
    machine: Any = None

    @cached_property
    def releases(self) -> Releases:
        return Releases(self.results)

    @cached_property
    def suites(self) -> list[Tracked]:
        already = len(benchmarks.declared)
        for module in sorted(self.benchmark_dir.glob("*.py")):
            if b"gemmbench" in module.read_bytes():
                try:
                    runpy.run_path(str(module))
                except UsageError:
                    raise
                except Exception as error:
                    raise UsageError(f"{module} does not import: {error!r}") from None
        return benchmarks.declared[already:]

    def resolve(self, text: str, repo: str | None = None, build: str | None = None) -> list[Point]:
        """The points that a range names, oldest first."""
        return self.releases.resolve(text, refresh=True)

    def stack(self, point: Point) -> Stack:
        return stack_with([point])

    def device_of(self, line: str) -> str:
        return choose_device(self.device, line)

    def place(self, point: Point) -> Place:
        device = self.device_of(point.line)
        return Place(machine_name(device), curve_of(point.line, device), point)

    def cases(self, line: str, suite: Tracked) -> list[Case]:
        """Those whose kernel the line's library can affect."""
        specs = [spec for spec in suite.specs if spec.may_use(*LINES[line].affects)]
        return suite.cases(self.device_of(line), specs)


def begin(session: Session) -> Session:
    global _current
    _current = session
    return session


def for_config(conf: Any) -> Session:
    results, folder = Path(conf.results_dir).resolve(), Path(conf.benchmark_dir).resolve()
    if _current is None or (_current.results, _current.benchmark_dir) != (results, folder):
        return begin(Session(results, folder))
    return _current


def current() -> Session:
    assert _current is not None
    return _current
