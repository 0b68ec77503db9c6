"""Whether one stack is slower than another, from runs in which the two took turns.

An interval within one run cannot show the bias that a process carries, such as where its memory
lies. So a difference counts only once fresh pairs of processes agree on it.
"""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gemmbench.model.statistics import MISS_RATE, Estimate, ratio_estimate, student_tail

Change = Literal["same", "better", "worse", "unclear", "skipped"]
MOST_RUNS = 6
_RUNS_FOR_A_GAIN = 3  # a missed gain harms nobody, so it is chased less far
_GPU_THRESHOLD, _CPU_THRESHOLDS = 0.02, (0.10, 0.25)
_NOISE_MARGIN = 3  # a CPU's threshold, in half-widths of the interval
_FEWEST_ROUNDS, _ROUNDS_IF_PLAIN = 10, 6
# In thresholds: a first run is not repeated if its interval and its ratio are within these.
_PLAINLY_SAME, _LEAN = 0.75, 0.4
_BEYOND_BIAS = 5  # thresholds, which no process's bias reaches


class Run(NamedTuple):
    ratio: Estimate  # new time over old
    old_seconds: float
    new_seconds: float
    throttled: str = ""
    crowded: str = ""


class SpeedThreshold(NamedTuple):
    """What a difference has to clear."""

    least: float
    most: float  # noise may raise the threshold this far
    miss_rate: float  # for each case

    @classmethod
    def of(cls, device: str, threshold: float | None, cases: int) -> "SpeedThreshold":
        default = (_GPU_THRESHOLD,) * 2 if device == "cuda" else _CPU_THRESHOLDS
        least, most = (threshold,) * 2 if threshold else default
        return cls(least, most, MISS_RATE / max(cases, 1))

    @property
    def fewest_rounds(self) -> int:
        return max(_FEWEST_ROUNDS, math.ceil(math.log2(2 / self.miss_rate)))

    def run(self, old: Sequence[float], new: Sequence[float]) -> Run:
        ratio = ratio_estimate(new, old, self.miss_rate)
        return Run(ratio, statistics.median(old), statistics.median(new))

    def threshold(self, runs: Sequence[Run]) -> float:
        noise = statistics.median(run.ratio.spread / 2 for run in runs)
        return min(max(self.least, _NOISE_MARGIN * noise), self.most)


class Speed(NamedTuple):
    change: Change
    ratio: Estimate | None = None
    threshold: float | None = None
    reason: str = ""


def is_settled(old: Sequence[float], new: Sequence[float], standard: SpeedThreshold) -> bool:
    """Whether more rounds in these workers would no longer change what the run says."""
    value, low, high = map(math.log, standard.run(old, new).ratio)
    limit = math.log1p(standard.least)
    if len(old) < standard.fewest_rounds:
        # The interval is still the whole range, and fresh workers will have to agree.
        return len(old) >= _ROUNDS_IF_PLAIN and max(low, -high) > _BEYOND_BIAS * limit
    inside = max(-low, high) < _PLAINLY_SAME * limit
    return inside or high - low < max(limit / 3, (abs(value) - limit) / 2)


def is_open(runs: Sequence[Run], standard: SpeedThreshold) -> bool:
    """Whether the case needs a run in fresh workers."""
    return len(runs) < MOST_RUNS and _decided(runs, standard) is None


def speed_of(runs: Sequence[Run], standard: SpeedThreshold) -> Speed:
    threshold = standard.threshold(runs)
    ratio = Estimate(
        statistics.median(run.ratio.value for run in runs),
        min(run.ratio.low for run in runs),
        max(run.ratio.high for run in runs),
    )
    change = _decided(runs, standard) or "unclear"
    # Time that another process takes falls on both sides, and can hide a difference or make one.
    crowded = next((run.crowded for run in runs if run.crowded), "")
    if crowded and ratio.low < 2:
        return Speed("unclear", ratio, threshold, crowded)
    if change != "unclear":
        return Speed(change, ratio, threshold)
    if statistics.median(run.ratio.spread for run in runs) > threshold:
        reason = f"its times scatter too much to rule out {threshold:.0%}"
    else:
        values = [run.ratio.value for run in runs]
        reason = f"fresh workers disagree, from {min(values):.3f}× to {max(values):.3f}×"
    throttled = next((f", and {run.throttled}" for run in runs if run.throttled), "")
    return Speed("unclear", ratio, threshold, reason + throttled)


def _decided(runs: Sequence[Run], standard: SpeedThreshold) -> Change | None:
    limit = math.log1p(standard.threshold(runs))
    values, lows, highs = zip(*(map(math.log, run.ratio) for run in runs), strict=True)
    if len(runs) == 1:
        # A bias towards the new side could hide a slowdown, so a slight one is measured again.
        plain = max(-lows[0], highs[0]) < _PLAINLY_SAME * limit and values[0] < _LEAN * limit
        return "same" if plain else None
    if _proven(values, lows, limit, standard.miss_rate):
        return "worse"
    # A gain raises no alarm, so it need not allow for the number of cases.
    if _proven([-v for v in values], [-h for h in highs], limit, MISS_RATE):
        return "better"
    not_slower = statistics.mean(highs) < limit
    if not_slower and (statistics.mean(lows) > -limit or len(runs) >= _RUNS_FOR_A_GAIN):
        return "same"
    if len(runs) < MOST_RUNS:
        return None
    # Close to the threshold, and measured well enough to say on which side.
    precise = statistics.median(run.ratio.spread for run in runs) < limit
    error = statistics.stdev(values) / math.sqrt(len(runs))
    below = statistics.median(values) < limit and statistics.mean(values) + 2 * error < 1.5 * limit
    return "same" if precise and below else None


def _proven(values: Sequence[float], lows: Sequence[float], limit: float, miss: float) -> bool:
    if statistics.median(values) <= limit or statistics.median(lows) <= limit / 2:
        return False
    if min(lows) > _BEYOND_BIAS * limit:
        return True
    if len(values) < _RUNS_FOR_A_GAIN:
        return False
    if len(values) == MOST_RUNS and min(lows) > limit:
        return True
    error = statistics.stdev(values) / math.sqrt(len(values))
    return not error or student_tail(statistics.mean(values) / error, len(values) - 1) < miss / 4
