"""A results folder with its lines and suites, which `track`, `nightly` and plain asv work on."""

import calendar
import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from gemmbench.kernels.fingerprint import across_edits
from gemmbench.model.history import Place, TrackedCases
from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.model.spec import Spec
from gemmbench.report import coverage
from gemmbench.stacks import lines
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.machine import machine_name
from gemmbench.stacks.stack import Stack, choose_device, curve_of
from gemmbench.store.asv_benchmarks import Benchmark
from gemmbench.support.errors import UsageError
from gemmbench.worker.listing import list_specs
from gemmbench.workflows.blas_curves import blas_part
from gemmbench.workflows.build_curves import assembler_part, torch_part
from gemmbench.workflows.cases import matching
from gemmbench.workflows.config import Config
from gemmbench.workflows.named_packages import packages_named
from gemmbench.workflows.request import Request
from gemmbench.workflows.suites import DeclaredSuite, load_suites

_DEVICES = ("cpu", "cuda")
_LISTED_AT = 3  # how many of the newest points are tried, to find one at which the kernels import


class Project:
    def __init__(self, config: Config, request: Request, *, on_cluster: bool = False) -> None:
        """`on_cluster` if other hosts measure, so that this one's GPU, or lack of one, is moot."""
        self.config, self.request, self.results = config, request, config.results
        self.device = request.device or os.environ.get("GEMMBENCH_DEVICE") or None
        self.on_cluster = on_cluster
        self._specs: dict[Path | None, list[Spec]] = {}
        self._host_parts: dict[tuple[str, str], dict[str, str]] = {}  # by line and device
        # Of points that were named, for a kernels file that imports what only they have.
        self._other_stacks: list[Callable[[], Stack]] = []

    @cached_property
    def catalog(self) -> Catalog:
        named = partial(packages_named, self.config, self.request.kernels_file)
        catalog = Catalog(self.results, self.config.values, named, self.device)
        catalog.choose(self.request.repo, self.request.build)
        return catalog

    def resolve(self, text: str, *, refresh: bool = True) -> list[Point]:
        """The points that a range names, oldest first."""
        points = self.catalog.resolve(text, refresh=refresh)
        commits = [point for point in points if point.commit]
        for repository in (self.catalog.repositories[line] for line in {p.line for p in commits}):
            if repository.is_shallow:
                raise UsageError(
                    f"{repository.folder} is a shallow clone, whose commits cannot be put in "
                    "order. Run git fetch --unshallow there."
                )
        adding = [p for p in points if p.commit or lines.get(p.line).brings_its_needs]
        newest_and_oldest = dict.fromkeys([*reversed(adding[-_LISTED_AT:]), *adding[:1]])
        self._other_stacks += [partial(self.stack, point) for point in newest_and_oldest]
        return points

    def date_of(self, point: Point) -> int | None:
        """In milliseconds, as asv has it. None for a point that none of these lines has."""
        if not point.commit:
            date = self.catalog.releases.dates.get(point)
            return 1000 * calendar.timegm(date.timetuple()) if date else None
        repository = self.catalog.repositories.get(point.line)
        known = repository and repository.find(point.commit)
        return 1000 * repository.seconds(point) if repository and known else None

    def stack(self, point: Point) -> Stack:
        """Raises Unavailable if the point cannot be had."""
        return self.catalog.stack([point])

    def device_of(self, line: str) -> str:
        library = self.catalog.library(line)
        device = self.device or (library and lines.get(library).device)
        device = device or ("cuda" if self.on_cluster else choose_device(None))
        if device == "cuda" and not self.device and library and not lines.find(library):
            # A package does not say where it runs, so the kernels that may use it do.
            specs = (spec for suite in self.suites for spec in suite.specs)
            using = [spec for spec in specs if spec.may_use(*lines.get(library).affects)]
            if using and not any("cuda" in spec.devices for spec in using):
                return "cpu"
        return choose_device(device)

    def place(self, point: Point) -> Place:
        """Where this host's measurements of the point belong."""
        library, device = self.catalog.library(point.line), self.device_of(point.line)
        usual = Place(machine_name(device), curve_of(library, device), point)
        if (key := (point.line, device)) not in self._host_parts:
            self._host_parts[key] = blas_part(self.results, usual, device)
            if device == "cuda":
                self._host_parts[key] |= assembler_part(self.results, usual, library)
        parts = self._host_parts[key] | torch_part(self.results, usual)
        return usual._replace(curve=usual.curve | parts)

    @property
    def has_own_suite(self) -> bool:
        """False if the suite is made up from the command's options, or the folder has none."""
        improvised = self.request.kernels_file or self.request.problems or self.request.workload
        return bool(self.config.benchmark_dir) and not improvised

    @cached_property
    def suites(self) -> list[DeclaredSuite]:
        """Resolve the range first: the kernels may import only at its commits."""
        folder, file = self.config.benchmark_dir, self.request.kernels_file
        if folder and self.has_own_suite:
            return self._load(folder)
        problems = dict.fromkeys(_DEVICES, self.request.problems)
        if workload := self.request.workload:
            workloads = dict.fromkeys(_DEVICES, workload)
            return [DeclaredSuite(file, self._specs_of(file), problems, workloads)]
        # --shapes alone keeps the suite's kernels, each file once.
        own = self._load(folder) if folder and not file else []
        kept = {(s.kernels_file, s.replays): replace(s, problems=problems) for s in own}
        return list(kept.values()) or [DeclaredSuite(file, self._specs_of(file), problems)]

    def _load(self, folder: Path) -> list[DeclaredSuite]:
        suites = load_suites(folder, self._specs_of)
        return [suite.on_any_device() for suite in suites] if self.request.device else suites

    @property
    def only_replays(self) -> bool:
        """Asks no worker, since a kernels file may import only at commits not yet resolved."""
        if self.request.workload or self.request.kernels_file:
            return not self.request.kernels_file
        folder = self.config.benchmark_dir
        suites = load_suites(folder, lambda file: []) if folder else []
        return bool(suites) and all(suite.replays for suite in suites)

    def _specs_of(self, kernels_file: Path | None) -> list[Spec]:
        if kernels_file not in self._specs:  # listing a file costs a worker
            self._specs[kernels_file] = list_specs(kernels_file, self._other_stacks)
        return self._specs[kernels_file]

    @cached_property
    def benchmarks(self) -> list[Benchmark]:
        return [b for suite in self.suites for spec in suite.specs for b in suite.benchmarks(spec)]

    @cached_property
    def tracked_cases(self) -> TrackedCases:
        cases = [case for suite in self.suites for d in _DEVICES for case in suite.cases(d)]
        kernels = frozenset(case.spec.name for case in cases)
        return TrackedCases(kernels, frozenset(str(case.problem) for case in cases))

    def edits_kernels(self, line: str) -> bool:
        """Whether the line is the kernels' own commits, and no library's."""
        return self.catalog.affects(line) is None

    def cases(self, line: str, suite: DeclaredSuite) -> list[Case]:
        """Those whose kernel the line can affect."""
        if affected := self.catalog.affects(line):
            specs = [spec for spec in suite.specs if spec.may_use(*affected)]
        else:
            specs = list(map(across_edits, suite.specs))
        return suite.cases(self.device_of(line), specs)

    def workload_notes(self, names: Iterable[str]) -> list[str]:
        """What the suites' workloads hold and leave out, on these lines."""
        devices = dict.fromkeys(map(self.device_of, names))
        found = (suite.coverage(device) for device in devices for suite in self.suites)
        return list(dict.fromkeys(line for one in found for line in coverage.sentences(one)))

    def cases_by_line(self, names: Iterable[str]) -> dict[str, list[Case]]:
        """Of every suite, less what -k leaves out."""
        if not self.suites:
            raise UsageError(f"{self.config.benchmark_dir} declares no gemmbench.Suite.")
        by_line = {
            line: [case for suite in self.suites for case in self.cases(line, suite)]
            for line in dict.fromkeys(names)
        }
        every = [case for cases in by_line.values() for case in cases]
        kept = {case.key for case in matching(every, self.request.match)}
        return {line: [c for c in cases if c.key in kept] for line, cases in by_line.items()}
