"""Getting the points that a search may come to ready on idle cores: fetched, built and started."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator, Sequence
from functools import partial

from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.stacks.builds import Target
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import BrokenStack, Unavailable, Unsupported, UsageError
from gemmbench.worker import precompile
from gemmbench.worker.client import Options
from gemmbench.worker.runner import Runner
from gemmbench.workflows.bisect.background import Background
from gemmbench.workflows.bisect.route import Route

_CANNOT_BE_HAD = (Unavailable, BrokenStack, UsageError)
NEXT_POINTS = 2  # one for each outcome of the present point
_BUSY_CORES = 2  # with the present point's worker, and with a compiler
_SHORT_BUILD_SECONDS = 1  # which tells nothing of the cores that a build takes
_TIDYING_SECONDS = 3  # for stopped jobs to clear their scratch files. A download is not awaited
_JobKey = tuple[Point, str]  # with the name of what is compiled, or none for the stack alone


class LookAhead:
    def __init__(self) -> None:
        self._stacks: dict[Point, Stack | Exception] = {}
        self._stack_locks: dict[Point, threading.Lock] = {}
        self._lock = threading.RLock()
        self._route: Route | None = None
        self._wanted: dict[_JobKey, Case | None] = {}  # the most urgent first
        self._needed: Sequence[Point] = ()
        self._jobs: dict[_JobKey, Background] = {}
        self._abandoned: list[Background] = []
        self._runners: list[Runner] = []
        self._cases: dict[str, Case] = {}  # one for each thing to compile
        self._options: Options | None = None
        self._is_paused = False
        self._cores_per_build = math.inf  # of the user's own command, until it has been seen to run

    def __enter__(self) -> "LookAhead":
        return self

    def __exit__(self, *_: object) -> None:
        self.start_workers([])
        with self._lock:
            self._wanted = {}
            self._reschedule()
        deadline = time.monotonic() + _TIDYING_SECONDS
        for job in self._abandoned:
            job.join(max(0, deadline - time.monotonic()))

    def compile_for(self, cases: Sequence[Case], options: Options, *, probed: bool) -> None:
        """From now on, a point's work includes compiling these, and with `probed` their probes."""
        self._options, self._cases = options, {}
        if options.device != "cuda" or (gpu := find_gpu()) is None:
            return
        cases = [case for case in cases if not case.why_not(options.device)]
        if options.kernels_file:
            self._cases = {case.name: case for case in cases}
            return
        # Any point's headers would do, to tell which cases share a build.
        target = Target(gpu.arch, next((s.cutlass for s in self._ready_stacks(self._needed)), None))
        for case in precompile.with_every_tile(cases, gpu.arch) if probed else cases:
            with contextlib.suppress(Unsupported):
                if build := precompile.build_of(case, target):
                    self._cases.setdefault(f"{build.source} {build.flags}", case)

    def room(self, route: Route) -> int:
        """How many points to name after those that are needed now."""
        if route.repository is None and lines.get(route.points[0].line).large:
            return 0  # gigabytes are not fetched on the chance
        builds = self._cases or (route.repository and route.repository.build)
        return max(NEXT_POINTS, 2 * self._slots(route) if builds else 0)

    def want(self, route: Route, needed: Sequence[Point], likely: Sequence[Point] = ()) -> None:
        """Starts on these in order, and stops the work on any other point. It does not wait."""
        with self._lock:
            self._route, self._needed = route, needed
            self._wanted = {
                (point, name): self._cases.get(name)
                for point in (*needed, *likely)
                for name in self._cases or [""]
            }
            self._reschedule()

    def stacks(self, route: Route, *points: Point) -> list[Stack]:
        """Waits for them. Raises Unavailable, BrokenStack or UsageError."""
        began, before = time.monotonic(), os.times()
        stacks = [self._stack(route, point) for point in points]
        seconds, after = time.monotonic() - began, os.times()
        if seconds > _SHORT_BUILD_SECONDS and self._cores_per_build == math.inf:
            used = sum(after[2:4]) - sum(before[2:4])  # by children, in user and system time
            self._cores_per_build = max(1, round(used / seconds))
            self._reschedule()
        return stacks

    def start_workers(self, points: Sequence[Point]) -> None:
        """One for each point whose stack is ready, so that torch is imported by its turn.

        Not for a user's kernels, whose files may share state, and so are not loaded beside a judge.
        """
        stacks = self._ready_stacks(points)
        started, self._runners, options = self._runners, [], self._options
        if options and not options.kernels_file:
            idle = precompile.worker_count(len(stacks) + _BUSY_CORES, options) - _BUSY_CORES
            for stack in stacks[: max(idle, 0)]:
                self._runners.append(runner := _take(started, stack) or Runner(stack, options))
                runner.launch()
        for runner in started:
            runner.close()

    def runner(self, stack: Stack, options: Options) -> Runner:
        """A fresh one, which may have started already."""
        return _take(self._runners, stack) or Runner(stack, options)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """For timing, which a compiler on another core can disturb."""
        self.start_workers([])
        with contextlib.ExitStack() as pauses:
            pauses.callback(self._resume)
            with self._lock:
                self._is_paused = True
                for job in (job for job in self._jobs.values() if not job.done):
                    pauses.enter_context(job.paused())
            yield

    def _resume(self) -> None:
        self._is_paused = False
        self._reschedule()

    def _slots(self, route: Route) -> int:
        """How many jobs leave the needed ones their cores."""
        jobs = precompile.build_jobs()
        if self._cases and self._options and self._options.kernels_file:
            jobs = precompile.worker_count(jobs, self._options)
        own_command = route.repository and route.repository.build
        return int(jobs / self._cores_per_build) if own_command else jobs

    def _reschedule(self) -> None:
        with self._lock:
            for key in self._jobs.keys() - self._wanted.keys():
                self._abandoned.append(job := self._jobs.pop(key))
                job.cancel()
            for key, case in self._wanted.items():
                if key not in self._jobs and self._route and self._has_room(self._route, key[0]):
                    work = partial(self._prepare, self._route, key[0], case)
                    self._jobs[key] = Background(work, then=self._reschedule)

    def _has_room(self, route: Route, point: Point) -> bool:
        running = [point for (point, _), job in self._jobs.items() if not job.done]
        needed = sum(point in self._needed for point in running)
        if self._is_paused or point in self._needed:
            return not self._is_paused and needed < precompile.build_jobs()
        # A point that is built still needs a core, to be judged.
        return len(running) - needed + max(needed, 1) < self._slots(route)

    def _ready_stacks(self, points: Sequence[Point]) -> list[Stack]:
        return [stack for point in points if isinstance(stack := self._stacks.get(point), Stack)]

    def _prepare(self, route: Route, point: Point, case: Case | None, job: Background) -> None:
        stack, options, gpu = self._stack(route, point, job), self._options, find_gpu()
        if not (case and options and gpu):
            return
        if not options.kernels_file:
            for build in precompile.builds_for([case], stack, gpu.arch, probed=False):
                precompile.ensure(build, disturbed=lambda: job.disturbed)
        elif point not in self._needed:  # a user's kernel compiles only by running
            with Runner(stack, options) as runner:
                runner.warm(case)

    def _stack(self, route: Route, point: Point, job: Background | None = None) -> Stack:
        with self._stack_locks.setdefault(point, threading.Lock()):
            if point not in self._stacks:
                try:
                    self._stacks[point] = route.stack(point)
                except _CANNOT_BE_HAD as failure:
                    if job and job.disturbed:
                        raise
                    self._stacks[point] = failure
        if isinstance(made := self._stacks[point], Exception):
            raise made
        return made


def _take(runners: list[Runner], stack: Stack) -> Runner | None:
    index = next((at for at, runner in enumerate(runners) if runner.stack == stack), None)
    return None if index is None else runners.pop(index)
