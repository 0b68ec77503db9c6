"""Measuring points as jobs, one job a point."""

import contextlib
import math
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gemmbench import store
from gemmbench.asv_plugin import driver, session
from gemmbench.model.history import Place
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.support.progress import say
from gemmbench.worker.listing import LISTING_VARIABLE, listing_json
from gemmbench.workflows import tracking
from gemmbench.workflows.jobs import merging
from gemmbench.workflows.jobs.local import LocalPool, visible_gpus
from gemmbench.workflows.jobs.schedule import Died, Pool, Task, run_tasks
from gemmbench.workflows.jobs.slurm import SlurmPool, sbatch_options
from gemmbench.workflows.request import Request, require_device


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


class PointJobs:
    def __init__(self, now: session.Session, request: Request, pools: Pools | None = None) -> None:
        self._now, self._request = now, replace(request, device=now.device)
        self._pools = pools or Pools(LocalPool(), LocalPool())
        self._home = merging.jobs_folder(now.results)
        # Those not measured because they cannot be had here, which is no fault of theirs.
        self.unavailable: set[Point] = set()

    def device_of(self, line: str) -> str:
        if not self._pools.remote:
            return self._now.device_of(line)
        # A login node may have no GPU, and says nothing about the cluster's.
        library = self._now.catalog.library(line)
        return self._now.device or (library and lines.get(library).device) or "cuda"

    def plan(self, points: Sequence[Point], *, fresh: bool) -> tracking.Plan:
        """On a cluster a job draws it up, since only a node knows its own machine and stack."""
        if not self._pools.remote:
            return tracking.plan_of(self._now, points, self._request.match, fresh=fresh)
        device = "cuda" if any(self.device_of(p.line) == "cuda" for p in points) else "cpu"
        task = {"Planning": partial(_plan, self._order(device), points, fresh)}
        (reply,) = [reply for _, reply, _ in self._run(device, task, math.inf)]
        if isinstance(reply, Exception):
            raise Unavailable(f"planning failed: {reply}") if isinstance(reply, Died) else reply
        assert isinstance(reply, tracking.Plan)
        return reply

    def measure(self, wanted: dict[Point, list[Case]], deadline: float = math.inf) -> list[Place]:
        """Stores each point as it ends, and says where. Failures go to `not_measured`."""
        places = []
        for point, reply, folder in self._visit(wanted, deadline):
            if isinstance(reply, Exception):
                self._now.not_measured[point] = str(reply)
                if isinstance(reply, Unavailable):
                    self.unavailable.add(point)
                say(f"{point}: not measured")
            else:
                merging.merge(folder, self._now.results)
                places.append(reply)
                say(f"{point}: stored")
        return places

    def measure_again(self, point: Point, cases: list[Case], deadline: float) -> list[Measurement]:
        """In a fresh worker, storing nothing. Empty if that could not be done."""
        keys = {case.key for case in cases}
        return [
            measurement
            for _, reply, folder in self._visit({point: cases}, deadline)
            if not isinstance(reply, Exception)
            for _, measurement in merging.measurements_in(folder)
            if measurement.key in keys
        ]

    def _visit(
        self, wanted: dict[Point, list[Case]], deadline: float
    ) -> Iterator[tuple[Point, Any, Path]]:
        for device in dict.fromkeys(self.device_of(point.line) for point in wanted):
            order, tasks = self._order(device), {}
            for point, cases in wanted.items():
                if self.device_of(point.line) != device or time.monotonic() > deadline:
                    continue
                try:
                    if self._pools.remote and cases:
                        self._now.stack(point)  # nodes often have no network
                except (Unavailable, BrokenStack) as reason:
                    yield point, reason, self._home
                else:
                    tasks[point] = partial(_measure, order, point, {case.key for case in cases})
            yield from self._run(device, tasks, deadline)

    def _run(self, device: str, tasks: Mapping[Any, Task], deadline: float) -> Iterator[Any]:
        pool = self._pools.cuda if device == "cuda" else self._pools.cpu
        with contextlib.closing(run_tasks(pool, tasks, self._home, deadline)) as replies:
            yield from replies

    def _order(self, device: str) -> "_Order":
        return _Order(self._request, self._now.results, device, listing_json())


@dataclass(frozen=True)
class _Order:
    request: Request
    results: Path
    device: str
    listing: str  # the kernels already listed, which spares the job a worker

    @contextlib.contextmanager
    def opened(self, results: Path, points: Sequence[Point]) -> Iterator[tuple[Any, Any]]:
        try:
            require_device(self.device)
        except Unavailable as reason:
            raise BrokenStack(f"on the job's host, {reason}") from None
        with tempfile.NamedTemporaryFile("w") as listing:
            print(self.listing, file=listing, flush=True)
            os.environ[LISTING_VARIABLE] = listing.name
            conf = driver.load_config(results)
            with tracking.opened(conf, self.request) as now:
                for point in {point.line: point for point in points}.values():
                    now.resolve(str(point), self.request.repo, self.request.build, refresh=False)
                now.named.update(points)
                yield conf, now


def _plan(order: _Order, points: Sequence[Point], fresh: bool, folder: Path) -> tracking.Plan:
    with order.opened(order.results, points) as (_, now):
        return tracking.plan_of(now, points, order.request.match, fresh=fresh)


def _measure(order: _Order, point: Point, keys: set[tuple[str, str, str]], folder: Path) -> Place:
    with tempfile.TemporaryDirectory() as scratch:
        private = Path(scratch)
        for index in order.results.glob("*.jsonl"):
            shutil.copy(index, private)
        with order.opened(private, [point]) as (conf, now):
            place: Place = now.place(point)
            # What is stored comes along, so that asv's file is made whole again if it is behind.
            store.add(private, place, store.read_place(order.results, place).values())
            cases = tracking.cases_by_line(now, [point.line], ())[point.line]
            now.wanted = {point: [case for case in cases if case.key in keys]}
            if len(now.wanted[point]) < len(set(keys)):
                raise BrokenStack("the suite was edited while the job waited")
            if keys:
                now.stack(point)  # raises Unavailable, where asv's run would only note it
            driver.run(conf, [point])
            if reason := now.not_measured.get(point):
                raise BrokenStack(reason)
        merging.pack(private, folder)
    return place
