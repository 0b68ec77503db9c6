"""Two stacks side by side: both judged on the same inputs, and timed in turns."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gemmbench.model.measurement import Case, Observed, Outcome
from gemmbench.support import processes
from gemmbench.support.progress import Progress
from gemmbench.timing import gpu_contention
from gemmbench.verdicts import speed
from gemmbench.verdicts.speed import Run, SpeedThreshold
from gemmbench.worker import precompile
from gemmbench.worker.runner import Runner

_T = TypeVar("_T")
_SECONDS = {"cuda": 0.5, "cpu": 1.5}  # spent on a case that stays undecided, in one run
_SLOW_KERNEL_FACTOR = 10  # past this many times those seconds, even the fewest rounds are cut short


@dataclass
class PairedRun:
    """One case on both sides."""

    case: Case
    old: Observed
    new: Observed
    runs: list[Run] = field(default_factory=list)  # each from its own pair of workers

    @property
    def can_be_timed(self) -> bool:
        return self.old.as_intended and self.new.as_intended


class PairedWorkers:
    def __init__(self, old: Runner, new: Runner) -> None:
        self._sides, self._options = (old, new), old.options
        self._on_gpu = self._options.device == "cuda"

    def judge(self, cases: Sequence[Case]) -> list[PairedRun]:
        if self._on_gpu and not self._options.kernels_file:
            room = precompile.worker_count(2 * speed.MOST_RUNS, self._options) // 2
            for side in self._sides:
                side.start_spares(min(room, len({case.spec for case in cases})) - 1)
        for side in self._sides:
            side.compile(cases)
        bouts = []
        with self._together() as both:
            probes = both(lambda side: side.probe_cases(cases))
            with Progress("Judging", len(cases)) as progress:
                # Neighbours share inputs and references.
                for case in sorted(cases, key=lambda c: (c.problem, c.spec.operand_format)):
                    bouts.append(PairedRun(case, *self._judge(both, case, probes)))
                    progress.step(case.name)
        return bouts

    def time(self, bouts: Sequence[PairedRun], standard: SpeedThreshold) -> None:
        """Each case once, and then those that stay open again and again, in fresh workers."""
        crowded = self._other_users()
        for number in range(speed.MOST_RUNS):
            timeable = (bout for bout in bouts if bout.can_be_timed)
            waiting = [b for b in timeable if not b.runs or speed.is_open(b.runs, standard)]
            for side in self._sides if waiting and number else ():
                side.restart()
            with Progress(
                "Again, in fresh workers" if number else "Timing", len(waiting)
            ) as progress:
                for bout in waiting:
                    self._time(bout, standard)
                    progress.step(bout.case.name)
        if crowded := crowded or self._other_users():
            for bout in bouts:
                bout.runs = [run._replace(crowded=crowded) for run in bout.runs]

    def time_once(self, case: Case, standard: SpeedThreshold) -> PairedRun:
        """One run and no judging, for a step of a search."""
        bout = PairedRun(case, Observed.of(case), Observed.of(case))
        for side in self._sides:
            side.compile([case])
        self._time(bout, standard)
        return bout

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

    def _judge(
        self, both: Callable[..., Any], case: Case, probes: Sequence[dict[str, Outcome]]
    ) -> tuple[Observed, Observed]:
        def judge(side: Runner) -> Observed:
            return side.judge(case, probes[self._sides.index(side)].get(case.spec.name, Outcome()))

        return both(judge)  # type: ignore[no-any-return]

    def _other_users(self) -> str:
        return gpu_contention.other_users() if self._on_gpu else ""

    def _time(self, bout: PairedRun, standard: SpeedThreshold) -> None:
        # Whichever side allocates first gets other memory, so they swap from run to run.
        order = [1, 0] if len(bout.runs) % 2 else [0, 1]
        if not self._hold(bout, order):
            return
        samples: tuple[list[float], list[float]] = ([], [])
        began, allowed = time.monotonic(), _SECONDS[self._options.device]
        with self._sides[0].on_one_core(), self._sides[1].on_one_core():
            while True:
                seconds: tuple[list[float], list[float]] = ([], [])
                for index in (*order, *reversed(order)):
                    if not (reply := self._ask(bout, index, "sample")):
                        return
                    seconds[index].append(reply["seconds"])
                for kept, two in zip(samples, seconds, strict=True):
                    kept.append(min(two))  # an interruption only ever adds time
                order.reverse()
                spent = (time.monotonic() - began) / allowed
                rounds = len(samples[0])
                limit = 1 if rounds >= standard.fewest_rounds else _SLOW_KERNEL_FACTOR
                if rounds > 2 and (spent > limit or speed.is_settled(*samples, standard)):
                    break
        throttled = gpu_contention.throttling() if self._on_gpu else ""
        bout.old.samples, bout.new.samples = samples
        bout.runs.append(standard.run(*samples)._replace(throttled=throttled))

    def _hold(self, bout: PairedRun, order: list[int]) -> bool:
        calls, graph = 0, True
        for index in (*order, order[0]):
            seen = (bout.old, bout.new)[index]
            if not (held := self._ask(bout, index, "hold", calls=calls, graph=graph)):
                return False
            # Keeps the graph's record of launches, where a side has to fall back on events.
            seen.timer, seen.launches = held["timer"], held["launches"] or seen.launches
            seen.used, seen.tuned = held["used"], held["tuned"]
            if calls and (held["timer"] == "graph") == graph:
                break
            calls, graph = held["calls"], held["timer"] == "graph"
        return True

    def _ask(
        self, bout: PairedRun, index: int, action: str, **request: Any
    ) -> dict[str, Any] | None:
        """None if the side was lost, which then becomes its outcome."""
        reply = self._sides[index].ask(action, bout.case, **request)
        if reply["status"] == "pass":
            return reply
        lost = {key: reply[key] for key in ("status", "reason", "log")}
        setattr(bout, ("old", "new")[index], replace((bout.old, bout.new)[index], **lost))
        return None
