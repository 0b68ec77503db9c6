"""Measuring the followed case at one point."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gemmbench.model.measurement import Case, Observed, Outcome, with_probes
from gemmbench.model.statistics import Estimate
from gemmbench.report import words
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import BrokenStack, Unavailable, UsageError
from gemmbench.verdicts.followed import Followed
from gemmbench.verdicts.search import Mark
from gemmbench.verdicts.speed import SpeedThreshold
from gemmbench.worker.client import Options
from gemmbench.worker.runner import Runner
from gemmbench.workflows.bisect.lookahead import LookAhead
from gemmbench.workflows.paired import PairedWorkers

_TIMING_RUNS = 3


class Tried(NamedTuple):
    mark: Mark
    account: str


@dataclass
class Trials:
    case: Case
    followed: Followed
    options: Options
    first_end: Stack
    threshold: float | None
    ahead: LookAhead

    @property
    def probed(self) -> bool:
        followed = self.followed
        return followed.needs_probes and not (followed.of_speed or followed.shows_without_probes)

    def at(self, make: Callable[[], Stack], repeats: int = 1) -> Tried:
        """With repeats, each in a fresh worker, until the fault shows."""
        try:
            stack = make()
            if self.followed.of_speed:
                return self._timed(stack)
            worse: Mark = "bad" if self.followed.kind == "broke" else "good"
            for _ in range(repeats):
                with self.ahead.runner(stack, self.options) as runner:
                    seen = self._judged(runner, recall=repeats == 1)  # one pass may be luck
                if (mark := self.followed.mark(seen)) in (worse, "unknown"):
                    break
            return Tried(mark, _account(seen))
        except (Unavailable, BrokenStack, UsageError) as reason:
            return Tried("unknown", str(reason))

    def _judged(self, runner: Runner, *, recall: bool = True) -> Observed:
        runner.compile([self.case], probed=self.probed)
        runner.introduction  # noqa: B018  (raises if the kernels file does not import)
        seen = runner.judge(self.case, {})
        if seen.status != "pass" or not self.probed:
            return seen
        probes = runner.probe_cases([self.case], recall=recall)
        return with_probes(seen, probes.get(self.case.spec.name, Outcome()))

    def _timed(self, stack: Stack) -> Tried:
        limit, ratios = SpeedThreshold.of(self.options.device, self.threshold, 1), []
        for _ in range(_TIMING_RUNS):
            old, new = (self.ahead.runner(side, self.options) for side in (self.first_end, stack))
            with old, new:
                if not (seen := self._judged(new)).as_intended:
                    return Tried("unknown", _account(seen))
                with self.ahead.paused():
                    paired = PairedWorkers(old, new).time_once(self.case, limit)
            if not paired.runs:
                return Tried("unknown", paired.new.reason or paired.old.reason)
            ratios.append(paired.runs[0].ratio)
            if (mark := self.followed.mark_ratio(ratios[-1])) != "unknown":
                return Tried(mark, f"{ratios[-1].value:.3g}× the first end's time")
        middle = statistics.median(ratio.value for ratio in ratios)
        mark = self.followed.mark_ratio(Estimate(middle, middle, middle))
        return Tried(mark, f"about {middle:.3g}× the first end's time")


def _account(seen: Observed) -> str:
    if seen.status in ("skipped", "crashed"):
        return seen.reason
    return f"{'wrong' if seen.wrong else 'right'}, relative error {words.error_text(seen.error)}"
