"""Two stacks side by side: both judged on the same inputs, and timed in turns."""

import contextlib
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gemmbench.model.measurement import Case, Observed, Outcome, untimed, with_probes
from gemmbench.stacks.machine import cores
from gemmbench.support import processes
from gemmbench.support.progress import Progress
from gemmbench.timing import gpu_contention
from gemmbench.timing.rounds import Samples, in_turns
from gemmbench.verdicts import speed
from gemmbench.verdicts.compare import can_be_timed
from gemmbench.verdicts.speed import Run, SpeedThreshold
from gemmbench.worker import precompile, protocol
from gemmbench.worker.order import in_order
from gemmbench.worker.runner import Probes, Runner

_T = TypeVar("_T")
_Reply = TypeVar("_Reply", bound=Outcome)
_SECONDS = {"cuda": 0.5, "cpu": 1.5}  # spent on a case that stays undecided, in one run
_SLOW_KERNEL_FACTOR = 10  # past this many times those seconds, even the fewest rounds are cut short


@dataclass
class PairedRun:
    """One case on both sides."""

    case: Case
    old: Observed
    new: Observed
    runs: list[Run] = field(default_factory=list)  # each from its own pair of workers

    @classmethod
    def of(cls, case: Case) -> "PairedRun":
        """Before anything is known against either side."""
        return cls(case, Observed.of(case), Observed.of(case))

    @property
    def can_be_timed(self) -> bool:
        return can_be_timed(self.old, self.new)


class _SideFailed(Exception):
    def __init__(self, side: int, outcome: Outcome) -> None:
        self.side, self.outcome = side, outcome


class PairedWorkers:
    def __init__(self, old: Runner, new: Runner) -> None:
        self._sides, self._options = (old, new), old.options
        self._on_gpu = self._options.device == "cuda"
        # Workers for each side at once. Not of users' files, which may load much or share files.
        many = self._on_gpu and not self._options.kernels_file
        self._room = precompile.worker_count(cores(), self._options) // 2 if many else 1

    def compile(self, cases: Sequence[Case], *, probed: bool = False) -> None:
        """Both sides at once, since one seldom has enough to fill the cores."""
        builds = [build for side in self._sides for build in side.builds(cases, probed=probed)]
        precompile.build_all(list(dict.fromkeys(builds)))
        for side in self._sides:
            side.start_spares(min(self._room, side.most_jobs(cases)) - 1)
        with self._together() as both:
            both(lambda side: side.warm_all(cases, probed=probed))

    def judge(self, pairs: Sequence[PairedRun]) -> None:
        """Fills in each pair as it goes, so that an interrupt loses only the one in hand."""
        self.compile(cases := [pair.case for pair in pairs], probed=True)
        with self._together() as both:
            try:
                probes = both(lambda side: side.probe_cases(cases))
            finally:
                self._note_failed_probes(pairs)
            with Progress("Judging", len(cases)) as progress:
                for pair in self._in_order(pairs):
                    pair.old, pair.new = self._judge(both, pair.case, probes)
                    progress.step(pair.case.name)

    def time(self, pairs: Sequence[PairedRun], limit: SpeedThreshold) -> None:
        """Each case once, and then those that stay open again and again, in fresh workers."""
        for side in self._sides:
            side.wait_for_spares()
        crowded = self._other_users()
        try:
            self._time_until_decided(pairs, limit)
            crowded = crowded or self._other_users()
        finally:
            for pair in pairs if crowded else ():
                pair.runs = [run._replace(crowded=crowded) for run in pair.runs]

    def _time_until_decided(self, pairs: Sequence[PairedRun], limit: SpeedThreshold) -> None:
        for number in range(speed.MOST_RUNS):
            timeable = (pair for pair in pairs if pair.can_be_timed)
            waiting = [
                pair for pair in timeable if not pair.runs or speed.is_open(pair.runs, limit)
            ]
            if not waiting:
                return
            if number:
                self._restart(runs_left=speed.USUAL_RUNS - number % speed.USUAL_RUNS)
            self._preload([pair.case for pair in waiting])
            title = "Again, in fresh workers" if number else "Timing"
            with Progress(title, len(waiting)) as progress:
                for pair in self._in_order(waiting):
                    self._time(pair, limit)
                    progress.step(pair.case.name)

    def _preload(self, cases: Sequence[Case]) -> None:
        """Or each run would wait for the set-up of one side, and then for that of the other."""
        with self._together() as both:
            both(lambda side: side.preload(cases))

    def _in_order(self, pairs: Sequence[PairedRun]) -> Iterator[PairedRun]:
        old, new = self._sides
        return in_order(pairs, lambda pair: pair.case, lambda: old.tainted or new.tainted)

    def _restart(self, runs_left: int) -> None:
        """The workers of several runs start together, which takes little longer than one does."""
        for side in self._sides:
            if not side.has_a_spare:
                side.start_spares(min(self._room - 1, runs_left))
            side.restart()
        for side in self._sides:
            side.wait_for_spares()

    def time_once(self, case: Case, limit: SpeedThreshold) -> PairedRun:
        """One run of a case that is compiled, for a step of a search."""
        pair = PairedRun.of(case)
        self._time(pair, limit)
        return pair

    @contextlib.contextmanager
    def _together(self) -> Iterator[Callable[..., Any]]:
        """For untimed work on both sides at once. Not users' kernels, which may share files."""
        with processes.thread_pool(1) as pool:

            def both(do: Callable[[Runner], _T]) -> tuple[_T, _T]:
                old, new = self._sides
                if self._options.kernels_file:
                    return do(old), do(new)
                new.launch()  # from this thread, so that it outlives the pool's
                pending = pool.submit(do, new)
                return do(old), pending.result()

            yield both

    def _note_failed_probes(self, pairs: Sequence[PairedRun]) -> None:
        """A kernel that fails a probe on the new side is wrong, before any case is judged."""
        for pair in pairs:
            old, new = (side.probed(pair.case) for side in self._sides)
            if old and new and new.wrong:
                pair.old, pair.new = with_probes(pair.old, old), with_probes(pair.new, new)

    def _judge(
        self, both: Callable[..., Any], case: Case, probes: Sequence[Probes]
    ) -> tuple[Observed, Observed]:
        old, new = both(lambda side: side.judge(case, probes[self._sides.index(side)]))
        return old, new

    def _other_users(self) -> str:
        return gpu_contention.other_users() if self._on_gpu else ""

    def _time(self, pair: PairedRun, limit: SpeedThreshold, tries: int = 2) -> None:
        """A side that fails is tried again in a fresh worker, and then that is its outcome."""
        try:
            samples = self._samples(pair, limit)
        except _SideFailed as failed:
            if tries > 1 and failed.outcome.wrong:
                self._sides[failed.side].restart()
                self._time(pair, limit, tries - 1)
            else:
                name = ("old", "new")[failed.side]
                setattr(pair, name, untimed(replace(getattr(pair, name), **failed.outcome.outcome)))
            return
        throttled = gpu_contention.throttling() if self._on_gpu else ""
        pair.old.samples, pair.new.samples = samples
        pair.runs.append(limit.run(*samples)._replace(throttled=throttled))

    def _samples(self, pair: PairedRun, limit: SpeedThreshold) -> Samples:
        def take(sides: list[int]) -> list[float]:
            return [self._ask(pair, side, protocol.Sample()).seconds for side in sides]

        def enough(samples: Samples, seconds: float) -> bool:
            rounds, allowed = len(samples[0]), _SECONDS[self._options.device]
            allowed *= 1 if rounds >= limit.fewest_rounds else _SLOW_KERNEL_FACTOR
            return rounds > 2 and (seconds > allowed or speed.is_settled(*samples, limit))

        # Whichever side allocates first gets other memory, so they swap from run to run.
        order = [1, 0] if len(pair.runs) % 2 else [0, 1]
        self._hold(pair, order)
        with self._sides[0].on_one_core(), self._sides[1].on_one_core():
            samples = in_turns(order, take, enough)
        for side in () if pair.runs else order:
            self._ask(pair, side, protocol.JudgeTimedCalls(statistics.median(samples[side])))
        return samples

    def _hold(self, pair: PairedRun, order: list[int]) -> None:
        calls, graph = 0, True
        for side in (*order, order[0]):
            seen = (pair.old, pair.new)[side]
            held = self._ask(pair, side, protocol.Hold(pair.case.problem, calls, graph))
            # Keeps the graph's record of launches, where a side has to fall back on events.
            seen.timer, seen.launches = held.timer, held.launches or seen.launches
            seen.used, seen.tuned = held.used, held.tuned
            seen.warnings = list(dict.fromkeys([*seen.warnings, *held.warnings]))
            if calls and (held.timer == "graph") == graph:
                break
            calls, graph = held.calls, held.timer == "graph"

    def _ask(self, pair: PairedRun, side: int, request: protocol.Request[_Reply]) -> _Reply:
        reply = self._sides[side].ask(pair.case, request)
        if reply.status != "pass":
            raise _SideFailed(side, reply)
        return reply
