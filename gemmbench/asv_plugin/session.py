"""One asv command's state, which its repository, environment and hooks share."""

import os
import runpy
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from gemmbench.asv_plugin import benchmarks
from gemmbench.kernels.fingerprint import across_edits
from gemmbench.model.history import Place
from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.machine import machine_name
from gemmbench.stacks.releases import Releases
from gemmbench.stacks.stack import Stack, choose_device, curve_of
from gemmbench.store import read_file, tracked_cases
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.worker import listing
from gemmbench.worker.client import DEFAULT_TIMEOUT
from gemmbench.workflows.cases import Tracked

_LISTED_AT = 3  # how many of the newest commits are tried, to find one that imports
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
    # False for one made up from --kernels or --shapes.
    is_own_suite: bool = True

    config: dict[str, Any] = field(default_factory=dict)
    # The commits that have been named, by hash.
    commits: dict[str, Point] = field(default_factory=dict)

    @cached_property
    def catalog(self) -> Catalog:
        return Catalog(self.results, self.config)

    @property
    def releases(self) -> Releases:
        return self.catalog.releases

    @property
    def commit_lines(self) -> list[str]:
        return list(self.catalog.repositories)

    @cached_property
    def stored_commits(self) -> dict[str, Point]:
        """So that publishing needs none of the repositories."""
        files = {path.name.rpartition("-")[0]: path for path in self.results.glob("*/*@*.jsonl")}
        records = (row for path in files.values() for row in read_file(path).records[:1])
        return {record.place.point.hash: record.place.point for record in records}

    @cached_property
    def suites(self) -> list[Tracked]:
        already = len(benchmarks.declared)
        for module in sorted(self.benchmark_dir.glob("*.py")):
            if b"gemmbench" in module.read_bytes():
                try:
                    runpy.run_path(str(module))
                except (UsageError, Unavailable):
                    raise
                except Exception as error:
                    raise UsageError(f"{module} does not import: {error!r}") from None
        return benchmarks.declared[already:]

    def resolve(
        self, text: str, repo: str | None = None, build: str | None = None, *, refresh: bool = True
    ) -> list[Point]:
        """The points that a range names, oldest first."""
        self.catalog.choose(repo, build)
        points = self.catalog.resolve(text, refresh=refresh)
        commits = [point for point in points if point.commit]
        for repository in (self.catalog.repositories[line] for line in {p.line for p in commits}):
            if repository.is_shallow:
                raise UsageError(
                    f"{repository.folder} is a shallow clone, whose commits cannot be put in "
                    "order. Run git fetch --unshallow there."
                )
        self.commits |= {point.hash: point for point in commits}
        ends = dict.fromkeys([*commits[: -_LISTED_AT - 1 : -1], *commits[:1]])
        listing.other_stacks += [partial(self.stack, point) for point in ends]
        return points

    def record_roster(self) -> None:
        devices = ("cpu", "cuda")
        cases = (case for suite in self.suites for d in devices for case in suite.cases(d))
        tracked_cases.record(self.results, cases, whole=self.is_own_suite)

    def stack(self, point: Point) -> Stack:
        return self.catalog.stack([point])

    def device_of(self, line: str) -> str:
        return choose_device(self.device, self.catalog.library(line))

    def place(self, point: Point) -> Place:
        device = self.device_of(point.line)
        return Place(
            machine_name(device), curve_of(self.catalog.library(point.line), device), point
        )

    def cases(self, line: str, suite: Tracked) -> list[Case]:
        """Those whose kernel the line can affect."""
        if affected := self.catalog.affects(line):
            specs = [spec for spec in suite.specs if spec.may_use(*affected)]
        else:
            specs = list(map(across_edits, suite.specs))
        return suite.cases(self.device_of(line), specs)


def begin(session: Session) -> Session:
    global _current
    _current = session
    return session


def for_config(conf: Any) -> Session:
    results, folder = Path(conf.results_dir).resolve(), Path(conf.benchmark_dir).resolve()
    if _current is None or (_current.results, _current.benchmark_dir) != (results, folder):
        return begin(Session(results, folder, config=vars(conf)))
    return _current


def current() -> Session:
    assert _current is not None
    return _current
