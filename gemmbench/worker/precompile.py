"""Untimed work that is done on all cores before anything is timed: compiling, and probes."""

import contextlib
import hashlib
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TypeVar

from gemmbench.backends import registry, tiles
from gemmbench.model.measurement import Case, Outcome
from gemmbench.stacks.builds import Build, BuildError, Target
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.machine import cores, find_gpu, host_memory
from gemmbench.stacks.stack import Stack
from gemmbench.support import processes
from gemmbench.support.errors import Unsupported
from gemmbench.support.files import write_text
from gemmbench.support.progress import Progress
from gemmbench.timing.controls import build_plain_cuda
from gemmbench.worker import protocol
from gemmbench.worker.client import Options, Worker

_Job = TypeVar("_Job")
_BYTES_PER_BUILD = 3 * 2**30  # nvcc's peak on an sm90 kernel
_GPU_BYTES_PER_WORKER = 6 * 2**30

# So that a build that failed is not tried again for each case and each step of a run.
_failed_builds: dict[Build, BuildError] = {}
_build_locks: dict[Build, threading.Lock] = {}


def build_of(case: Case, target: Target) -> Build | None:
    """Raises Unsupported if the case cannot be built for this target."""
    kernel = registry.builtin().get(case.spec.name)  # a replay is none of them
    make = kernel.build if kernel else None
    if make is None:
        return None
    return make(target, case.tile or tiles.choose(case.spec.name, target.arch, *case.problem.shape))


def with_every_tile(cases: Iterable[Case], arch: int) -> list[Case]:
    """The cases, and one more for each tile that the probes' sizes can reach."""
    cases = list(cases)
    untiled = {case.spec.name: case for case in cases if not case.tile}
    return cases + [
        case._replace(tile=tile)
        for name, case in untiled.items()
        for tile in tiles.every(name, arch)
    ]


def builds_for(
    cases: Iterable[Case], stack: Stack, arch: int, *, probed: bool = True
) -> list[Build]:
    """What nvcc has yet to build for these built-in cases and, if `probed`, for their probes."""
    target = Target(arch, stack.cutlass)
    builds: list[Build] = []
    for case in with_every_tile(cases, arch) if probed else cases:
        try:
            control = build_plain_cuda(target, {}) if stack.torch_varies else None
            builds += filter(None, [control, build_of(case, target)])
        except Unsupported:
            continue
    try:
        return [b for b in dict.fromkeys(builds) if b not in _failed_builds and not b.cached()]
    except Unsupported:  # no nvcc
        return []


def build_jobs() -> int:
    """How many compilers may run at once."""
    asked = os.environ.get("MAX_JOBS", "")
    room = min(cores(), max(2, host_memory() // _BYTES_PER_BUILD))
    return max(1, int(asked)) if asked.isdecimal() else room


def ensure(build: Build, disturbed: Callable[[], bool] = lambda: False) -> None:
    """Notes a failure, unless the caller has `disturbed` the compiler, by killing or pausing it."""
    with _build_locks.setdefault(build, threading.Lock()):
        try:
            if build not in _failed_builds:
                build.ensure()
        except BuildError as error:
            if not disturbed():
                _failed_builds[build] = error


def build_all(builds: Sequence[Build]) -> list[BuildError]:
    jobs = build_jobs()
    with Progress("Compiling", len(builds)) as progress, processes.thread_pool(jobs) as pool:
        futures = {pool.submit(ensure, build): build for build in builds}
        for future in as_completed(futures):
            future.result()
            progress.step(futures[future].source.name)
    return [_failed_builds[build] for build in builds if build in _failed_builds]


def build_failure(case: Case, stack: Stack, arch: int) -> Outcome | None:
    try:
        build = build_of(case, Target(arch, stack.cutlass))
    except Unsupported:
        return None
    error = _failed_builds.get(build) if build else None
    return Outcome("crashed", str(error), "build", log=error.log) if error else None


def cold_groups(cases: Iterable[Case], versions: object) -> list[list[Case]]:
    """The cases of each kernel that compiles when first called, and has yet to on this stack."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        if (kernel := registry.builtin().get(case.spec.name)) and kernel.compiles_when_called:
            groups.setdefault(f"{case.spec.fingerprint} {case.tile}", []).append(case)
    return [group for group in groups.values() if not _marker(group, versions).exists()]


def warm(worker: Worker, group: list[Case], versions: object) -> None:
    for case in group:
        if worker.ask(protocol.Target.of(case), protocol.Warm(case.problem)).wrong:
            return  # measuring will report it
    write_text(_marker(group, versions), "")


def _marker(group: list[Case], versions: object) -> Path:
    """It only saves time: without the build behind it, the kernel compiles when measured."""
    key = hashlib.sha256(repr((group, versions, find_gpu())).encode()).hexdigest()[:20]
    return cache_dir("warmed", key)


def worker_count(jobs: int, options: Options) -> int:
    gpu = find_gpu() if options.device == "cuda" else None
    room = gpu.memory // _GPU_BYTES_PER_WORKER if gpu else cores()
    return max(1, min(cores(), room, jobs))


@contextlib.contextmanager
def workers_for(jobs: int, stack: Stack, options: Options) -> Iterator[list[Worker]]:
    workers = [Worker(stack, options) for _ in range(worker_count(jobs, options))]
    try:
        yield workers
    finally:
        close_all(workers)


def close_all(workers: Sequence[Worker]) -> None:
    """At once, since each has to wait for the driver to take its memory back."""
    with ThreadPoolExecutor(max(1, len(workers))) as pool:
        list(pool.map(Worker.close, workers))


def in_workers(
    title: str, jobs: Sequence[_Job], do: Callable[[Worker, _Job], None], workers: Sequence[Worker]
) -> None:
    waiting: queue.SimpleQueue[_Job] = queue.SimpleQueue()
    for job in jobs:
        waiting.put(job)

    def drain(worker: Worker) -> None:
        while True:
            try:
                job = waiting.get_nowait()
            except queue.Empty:
                return
            do(worker, job)
            progress.step()

    with Progress(title, len(jobs)) as progress, processes.thread_pool(len(workers)) as pool:
        for future in as_completed([pool.submit(drain, worker) for worker in workers]):
            future.result()
