"""Untimed work that is done on all cores before anything is timed: compiling, and probes."""

import contextlib
import hashlib
import os
import queue
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import as_completed
from typing import TypeVar

from gemmbench.backends import registry, tiles
from gemmbench.model.measurement import Case, Outcome
from gemmbench.stacks.builds import Build, BuildError, Target
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.machine import cores, find_gpu, host_memory
from gemmbench.stacks.stack import Stack
from gemmbench.support import processes
from gemmbench.support.errors import Unsupported
from gemmbench.support.progress import Progress
from gemmbench.timing.controls import build_plain_cuda
from gemmbench.worker import protocol
from gemmbench.worker.client import Options, Worker

_Job = TypeVar("_Job")
_BYTES_PER_BUILD = 3 * 2**30  # nvcc's peak on an sm90 kernel
_GPU_BYTES_PER_WORKER = 6 * 2**30

# So that a build that failed is not tried again for each case and each step of a run.
_failed_builds: dict[Build, BuildError] = {}


def build_of(case: Case, target: Target) -> Build | None:
    """Raises Unsupported if the case cannot be built for this target."""
    kernel = registry.builtin().get(case.spec.name)  # a replay is none of them
    make = kernel.build if kernel else None
    m, n, _ = case.problem.shape
    return (
        make(target, case.tile or tiles.choose(case.spec.name, target.arch, m, n)) if make else None
    )


def builds_for(cases: Iterable[Case], stack: Stack, arch: int) -> list[Build]:
    """What nvcc has yet to build for these built-in cases."""
    target = Target(arch, stack.cutlass)
    builds: list[Build] = []
    for case in cases:
        try:
            control = build_plain_cuda(target, {}) if stack.torch_varies else None
            builds += filter(None, [control, build_of(case, target)])
        except Unsupported:
            continue
    try:
        return [b for b in dict.fromkeys(builds) if b not in _failed_builds and not b.cached()]
    except Unsupported:  # no nvcc
        return []


def build_all(builds: Sequence[Build]) -> list[BuildError]:
    asked = os.environ.get("MAX_JOBS", "")
    room = min(cores(), max(2, host_memory() // _BYTES_PER_BUILD))
    jobs = max(1, int(asked)) if asked.isdecimal() else room
    with Progress("Compiling", len(builds)) as progress, processes.thread_pool(jobs) as pool:
        futures = {pool.submit(build.ensure): build for build in builds}
        for future in as_completed(futures):
            try:
                future.result()
            except BuildError as error:
                _failed_builds[futures[future]] = error
            progress.step(futures[future].source.name)
    return [_failed_builds[build] for build in builds if build in _failed_builds]


def build_failure(case: Case, stack: Stack, arch: int) -> Outcome | None:
    try:
        build = build_of(case, Target(arch, stack.cutlass))
    except Unsupported:
        return None
    error = _failed_builds.get(build) if build else None
    return Outcome("crashed", str(error), "build", log=error.log) if error else None


def warm(cases: Iterable[Case], stack: Stack, options: Options, versions: object) -> None:
    """Has kernels that compile when first called do so, in several workers at once."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        if (kernel := registry.builtin().get(case.spec.name)) and kernel.compiles_when_called:
            groups.setdefault(f"{case.spec.fingerprint} {case.tile}", []).append(case)

    def marker(group: list[Case]) -> str:
        return hashlib.sha256(repr((group, versions, find_gpu())).encode()).hexdigest()[:20]

    def call(worker: Worker, group: list[Case]) -> None:
        for case in group:
            if worker.ask(protocol.Target.of(case), protocol.Warm(case.problem)).wrong:
                return  # measuring will report it
        cache_dir("warmed", marker(group)).touch()

    # A marker only saves time: without the build behind it, the kernel compiles when measured.
    cache_dir("warmed").mkdir(parents=True, exist_ok=True)
    cold = [group for group in groups.values() if not cache_dir("warmed", marker(group)).exists()]
    if worker_count(len(cold), options) > 1:
        with workers_for(len(cold), stack, options) as workers:
            in_workers("Compiling", cold, call, workers)


def worker_count(jobs: int, options: Options) -> int:
    gpu = find_gpu() if options.device == "cuda" else None
    room = gpu.memory // _GPU_BYTES_PER_WORKER if gpu else cores()
    return max(1, min(cores(), room, jobs))


@contextlib.contextmanager
def workers_for(jobs: int, stack: Stack, options: Options) -> Iterator[list[Worker]]:
    with contextlib.ExitStack() as made:
        count = worker_count(jobs, options)
        yield [made.enter_context(Worker(stack, options)) for _ in range(count)]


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
