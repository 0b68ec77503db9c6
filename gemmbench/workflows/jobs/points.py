"""Measuring points as jobs, one job a point."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gemmbench import store
from gemmbench.model.history import Place
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.progress import say
from gemmbench.workflows.config import Config
from gemmbench.workflows.jobs import merging
from gemmbench.workflows.jobs.local import LocalPool, visible_gpus
from gemmbench.workflows.jobs.sbatch import sbatch_options
from gemmbench.workflows.jobs.schedule import Died, Pool, Task, run_tasks
from gemmbench.workflows.jobs.slurm import SlurmPool
from gemmbench.workflows.measuring import measure_point, store_point, write_asv_files
from gemmbench.workflows.project import Project
from gemmbench.workflows.request import Request, require_device
from gemmbench.workflows.suites import DeclaredSuite


class Pools(NamedTuple):
    cuda: Pool
    cpu: Pool
    remote: bool = False


def pools_for(all_gpus: bool, sbatch: Sequence[str] | None) -> Pools | None:
    if all_gpus and sbatch is not None:
        raise UsageError("Choose --all-gpus or --slurm, not both.")
    if sbatch is not None:
        cuda, cpu = (SlurmPool(sbatch_options(sbatch, needs_gpu=need)) for need in (True, False))
        return Pools(cuda, cpu, remote=True)
    return Pools(LocalPool(visible_gpus()), LocalPool()) if all_gpus else None


class Visited(NamedTuple):
    places: list[Place]  # where measurements were stored
    failures: dict[Point, Exception]  # Unavailable for a point that cannot be had here


class PointJobs:
    def __init__(self, project: Project, pools: Pools | None = None) -> None:
        self._project, self._pools = project, pools or Pools(LocalPool(), LocalPool())
        self._home = merging.jobs_folder(project.results)
        # asv's files for these wait for `measure`, since the kernels may not be listed yet.
        self._gathered = merging.gather(project.results)

    def places(self, points: Sequence[Point]) -> list[Place]:
        """On a cluster a job is asked, since only a node knows its own machine and stack."""
        if not self._pools.remote:
            return list(map(self._project.place, points))
        devices = {self._project.device_of(point.line) for point in points}
        device = "cuda" if "cuda" in devices else "cpu"
        task = {"Planning": partial(_places, self._order(device), points)}
        (reply,) = [reply for _, reply, _ in self._run(device, task, math.inf)]
        if isinstance(reply, Exception):
            raise Unavailable(f"planning failed: {reply}") if isinstance(reply, Died) else reply
        return list(reply)

    def measure(
        self, wanted: Mapping[Point, list[Case]], deadline: float = math.inf, *, fresh: bool = False
    ) -> Visited:
        """Stores each point as its job ends. A point that the deadline cuts off is left out."""
        project, visited = self._project, Visited([], {})
        if wanted:
            write_asv_files(project, self._gathered)
            self._gathered = []
        for point, reply, folder in self._visit(wanted, deadline, fresh):
            if isinstance(reply, Exception):
                visited.failures[point] = reply
                say(f"{point}: not measured")
            else:
                visited.places.extend(
                    merging.merge(folder, project.results, partial(store_point, project))
                )
                say(f"{point}: stored")
        return visited

    def measure_again(self, point: Point, cases: list[Case], deadline: float) -> list[Measurement]:
        """In a fresh worker, storing nothing. Empty if that could not be done."""
        return [
            measurement
            for _, reply, folder in self._visit({point: cases}, deadline, fresh=True)
            if not isinstance(reply, Exception)
            for _, measurement in store.read_all(folder).records
        ]

    def each(
        self, device: str, tasks: Mapping[str, Callable[[Project], Any]], deadline: float = math.inf
    ) -> Iterator[tuple[str, Any]]:
        """Runs each task as a job that has the project open. A reply may be an exception."""
        order = self._order(device)
        jobs = {name: partial(_in_project, order, task) for name, task in tasks.items()}
        for name, reply, _ in self._run(device, jobs, deadline):
            yield name, reply

    def _visit(
        self, wanted: Mapping[Point, list[Case]], deadline: float, fresh: bool
    ) -> Iterator[tuple[Point, Any, Path]]:
        device_of = self._project.device_of
        for device in dict.fromkeys(device_of(point.line) for point in wanted):
            order, tasks = self._order(device), {}
            for point, cases in wanted.items():
                if device_of(point.line) != device or time.monotonic() > deadline:
                    continue
                try:
                    if self._pools.remote:
                        self._project.stack(point)  # fetched here: nodes often have no network
                except (Unavailable, BrokenStack) as reason:
                    yield point, reason, self._home
                else:
                    tasks[point] = partial(_measure, order, point, cases, fresh)
            yield from self._run(device, tasks, deadline)

    def _run(self, device: str, tasks: Mapping[Any, Task], deadline: float) -> Iterator[Any]:
        pool = self._pools.cuda if device == "cuda" else self._pools.cpu
        with contextlib.closing(run_tasks(pool, tasks, self._home, deadline)) as replies:
            yield from replies

    def _order(self, device: str) -> "_Order":
        project = self._project
        return _Order(project.config, project.request, project.device, project.suites, device)


class _Order(NamedTuple):
    """What a job needs to open the same project, with no worker started to list its kernels."""

    config: Config
    request: Request
    chosen_device: str | None
    suites: list[DeclaredSuite]
    needed_device: str

    def project(self) -> Project:
        try:
            require_device(self.needed_device)
        except Unavailable as reason:
            raise BrokenStack(f"on the job's host, {reason}") from None
        project = Project(self.config, self.request)
        project.device, project.suites = self.chosen_device, self.suites
        return project


def _in_project(order: _Order, task: Callable[[Project], Any], folder: Path) -> Any:
    return task(order.project())


def _places(order: _Order, points: Sequence[Point], folder: Path) -> list[Place]:
    return list(map(order.project().place, points))


def _measure(order: _Order, point: Point, cases: list[Case], fresh: bool, folder: Path) -> None:
    """Stores the measurements in the job's own folder."""
    project = order.project()
    project.stack(point)  # the only Unavailable that is no fault of the point's
    try:
        measurements = measure_point(project, point, cases, fresh=fresh)
    except Unavailable as reason:
        raise BrokenStack(str(reason)) from None
    store.add(folder, project.place(point), measurements)
