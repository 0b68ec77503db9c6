"""Untimed work that is done on all cores before anything is timed: compiling, and probes."""

import contextlib
import hashlib
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from gemmbench.backends import registry, tiles
from gemmbench.model.measurement import Case, Outcome
from gemmbench.model.spec import Spec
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
_GPU_BYTES_PER_WORKER = 4 * 2**30  # its context, and the largest probe's float64 reference
_LAYOUT_PARTS = 8

# So that a build that failed is not tried again for each case and each step of a run.
_failed_builds: dict[Build, BuildError] = {}
_build_locks: dict[Build, threading.Lock] = {}


def build_of(case: Case, target: Target) -> Build | None:
    """Raises Unsupported if the case cannot be built for this target."""
    kernel = registry.builtin().get(case.spec.name)  # a replay is none of them
    if kernel is None or kernel.build is None:
        return None
    tile = case.tile or tiles.choose(case.spec.name, target.arch, *case.problem.shape)
    return replace(kernel.build(target, tile), slowness=kernel.slowness(tile))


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
    jobs, longest_first = build_jobs(), sorted(builds, key=lambda build: -build.slowness)
    with Progress("Compiling", len(builds)) as progress, processes.thread_pool(jobs) as pool:
        futures = {pool.submit(ensure, build): build for build in longest_first}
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


class WarmUp(NamedTuple):
    """Calls that make one kernel compile."""

    case: Case
    requests: list[protocol.Request[Outcome]]
    marker: Path  # which only saves time: with no build behind it, the kernel compiles when used


def cold_warm_ups(cases: Iterable[Case], versions: object, *, probed: bool) -> list[WarmUp]:
    """Of each kernel that compiles when first called, and has yet to on this stack."""

    def warm_up(case: Case, *requests: protocol.Request[Outcome]) -> WarmUp:
        identity = repr((case.spec, case.tile, requests, versions, find_gpu()))
        key = hashlib.sha256(identity.encode()).hexdigest()[:20]
        return WarmUp(case, list(requests), cache_dir("warmed", key))

    groups: dict[str, list[Case]] = {}
    for case in cases:
        if (kernel := registry.builtin().get(case.spec.name)) and kernel.compiles_when_called:
            groups.setdefault(repr(protocol.Target.of(case)), []).append(case)
    found = [warm_up(own[0], *(protocol.Warm(c.problem) for c in own)) for own in groups.values()]
    # The probes start from the declared layouts.
    strided = [c for c, *_ in groups.values() if layout_parts(c.spec) and not c.problem.layouts]
    # A kernel's parts have some builds in common, which they would each make if they ran at once.
    for part in range(_LAYOUT_PARTS) if probed else ():
        found += (warm_up(case, protocol.WarmLayouts(part, _LAYOUT_PARTS)) for case in strided)
    return [one for one in found if not one.marker.exists()]


def layout_parts(spec: Spec) -> int:
    """Triton compiles for each layout that is probed, which would take one worker minutes."""
    in_any_layout = spec.uses == ("triton",) and not (spec.contiguous or spec.shapes)
    return _LAYOUT_PARTS if in_any_layout else 0


def warm(worker: Worker, warm_up: WarmUp) -> None:
    for request in warm_up.requests:
        if worker.ask(protocol.Target.of(warm_up.case), request).wrong:
            return  # judging will report it
    write_text(warm_up.marker, "")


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
