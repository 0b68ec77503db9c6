"""Whether one stack is slower than another, from runs in which the two took turns.

An interval within one run cannot show the bias that a process carries, such as where its memory
lies. So a difference counts only once fresh pairs of processes agree on it. The side that
allocates first swaps from run to run, so a bias that follows that order can be taken out.
"""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

from gemmbench.model.statistics import MISS_RATE, Estimate, ratio_estimate, student_tail
from gemmbench.verdicts.slowdown import Evidence, inverse, is_slower

Direction = Literal["same", "better", "worse", "unclear", "skipped"]
USUAL_RUNS, MOST_RUNS = 6, 12  # only a likely slowdown goes past the first, two runs at a time
_RUNS_FOR_A_GAIN = 3  # a gain raises no alarm, so a doubtful one is chased less far
_T_TESTS_AT = (3, 4, 5, 6, 8, 10, 12)  # runs. These tries share the miss rate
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

    evidence: Evidence  # as it is known before any run
    miss_rate: float  # for each case

    @classmethod
    def of(cls, device: str, threshold: float | None, cases: int) -> "SpeedThreshold":
        evidence = Evidence(on_gpu=device == "cuda", paired=True, chosen=threshold or None)
        return cls(evidence, MISS_RATE / max(cases, 1))

    @property
    def fewest_rounds(self) -> int:
        return max(_FEWEST_ROUNDS, math.ceil(math.log2(2 / self.miss_rate)))

    def run(self, old: Sequence[float], new: Sequence[float]) -> Run:
        ratio = ratio_estimate(new, old, self.miss_rate)
        return Run(ratio, statistics.median(old), statistics.median(new))

    def evidence_from(self, runs: Sequence[Run]) -> Evidence:
        return self.evidence._replace(noise=statistics.median(r.ratio.spread / 2 for r in runs))


class Speed(NamedTuple):
    change: Direction
    ratio: Estimate | None = None
    threshold: float | None = None
    reason: str = ""


def is_settled(old: Sequence[float], new: Sequence[float], speed_threshold: SpeedThreshold) -> bool:
    """Whether more rounds in these workers would no longer change what the run says."""
    value, low, high = map(math.log, speed_threshold.run(old, new).ratio)
    limit = math.log1p(speed_threshold.evidence.threshold)
    if len(old) < speed_threshold.fewest_rounds:
        # The interval is still the whole range, and fresh workers will have to agree.
        return len(old) >= _ROUNDS_IF_PLAIN and max(low, -high) > _BEYOND_BIAS * limit
    inside = max(-low, high) < _PLAINLY_SAME * limit
    return inside or high - low < max(limit / 3, (abs(value) - limit) / 2)


def is_open(runs: Sequence[Run], speed_threshold: SpeedThreshold) -> bool:
    """Whether the case needs a run in fresh workers."""
    if len(runs) >= MOST_RUNS or _decided(runs, speed_threshold):
        return False
    if len(runs) < USUAL_RUNS or len(runs) % 2:
        return True
    typical = statistics.median(run.ratio.value for run in runs)
    return typical > 1 + speed_threshold.evidence_from(runs).threshold


def speed_of(runs: Sequence[Run], speed_threshold: SpeedThreshold) -> Speed:
    threshold = speed_threshold.evidence_from(runs).threshold
    ratio = Estimate(
        statistics.median(run.ratio.value for run in runs),
        min(run.ratio.low for run in runs),
        max(run.ratio.high for run in runs),
    )
    change = _decided(runs, speed_threshold) or "unclear"
    # Time that another process takes falls on both sides, and can hide a difference or make one.
    crowded = next((run.crowded for run in runs if run.crowded), "")
    if crowded and ratio.low < 2:
        return Speed("unclear", ratio, threshold, crowded)
    if change != "unclear":
        return Speed(change, ratio, threshold)
    if statistics.median(run.ratio.spread for run in runs) > threshold:
        reason = f"its times scatter too much to rule out {threshold * 100:.3g}%"
    else:
        values = [run.ratio.value for run in runs]
        reason = f"fresh workers disagree, from {min(values):.3f}× to {max(values):.3f}×"
    throttled = next((f", and {run.throttled}" for run in runs if run.throttled), "")
    return Speed("unclear", ratio, threshold, reason + throttled)


def _decided(runs: Sequence[Run], speed_threshold: SpeedThreshold) -> Direction | None:
    evidence, ratios = speed_threshold.evidence_from(runs), [run.ratio for run in runs]
    limit = math.log1p(evidence.threshold)
    values, lows, highs = _logarithms(ratios)
    if len(runs) > USUAL_RUNS and len(runs) % 2:
        return None
    if len(runs) == 1:
        # A bias towards the new side could hide a slowdown, so a slight one is measured again.
        plain = max(-lows[0], highs[0]) < _PLAINLY_SAME * limit and values[0] < _LEAN * limit
        return "same" if plain and not evidence.is_within_bias else None
    if _agree_on_a_slowdown(ratios, evidence, speed_threshold.miss_rate):
        return "worse"
    # A gain raises no alarm, so it need not allow for the number of cases.
    if _agree_on_a_slowdown([inverse(ratio) for ratio in ratios], evidence, MISS_RATE):
        return "better"
    # A gain that every run shows may be the fix of a slowdown, which "same" would leave open.
    if max(highs) < -limit and len(runs) < USUAL_RUNS:
        return None
    error = _standard_error(values)[0]
    not_slower = _over_both_orders(highs) + error * evidence.is_within_bias < limit
    if not_slower and (_over_both_orders(lows) > -limit or len(runs) >= _RUNS_FOR_A_GAIN):
        return "same"
    if len(runs) < USUAL_RUNS:
        return None
    # Close to the threshold, and measured well enough to say on which side.
    precise = statistics.median(run.ratio.spread for run in runs) < limit
    below = statistics.median(values) < limit and statistics.mean(values) + 2 * error < 1.5 * limit
    return "same" if precise and below else None


def _agree_on_a_slowdown(ratios: Sequence[Estimate], evidence: Evidence, miss_rate: float) -> bool:
    """The typical run is slower, and the runs lie too close together for bias to explain it."""
    values, lows, highs = _logarithms(ratios)
    typical = Estimate(*(math.exp(statistics.median(each)) for each in (values, lows, highs)))
    if not is_slower(typical, evidence):
        return False
    limit = math.log1p(evidence.threshold)
    if min(lows) > _BEYOND_BIAS * limit:
        return True
    if len(values) not in _T_TESTS_AT:
        return False
    if len(values) == USUAL_RUNS and min(lows) > limit:
        return True
    error, freedom = _standard_error(values)
    chance = student_tail(statistics.mean(values) / error, freedom) if error else 0
    return chance < miss_rate / len(_T_TESTS_AT)


def _over_both_orders(values: Sequence[float]) -> float:
    """Their mean, with each order of allocating given the same weight."""
    return (statistics.mean(values[::2]) + statistics.mean(values[1::2])) / 2


def _standard_error(values: Sequence[float]) -> tuple[float, int]:
    """Of their mean, with its degrees of freedom.

    Once both orders have had enough runs, what differs between the orders is no noise: it cancels.
    """
    groups = [values[::2], values[1::2]] if len(values) >= USUAL_RUNS else [values]
    freedom = len(values) - len(groups)
    squares = sum(statistics.pvariance(group) * len(group) for group in groups)
    return math.sqrt(squares / freedom / len(values)), freedom


def _logarithms(ratios: Sequence[Estimate]) -> list[list[float]]:
    """Of their values, their lows and their highs, so that gains and losses are of one size."""
    return [[math.log(figure) for figure in column] for column in zip(*ratios, strict=True)]
