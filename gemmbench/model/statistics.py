"""Summaries of time samples that outliers and drift do not move."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

MISS_RATE = 0.05


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def spread(self) -> float:
        return (self.high - self.low) / self.value


def median_estimate(samples: Sequence[float], miss_rate: float = MISS_RATE) -> Estimate:
    """The median and its interval, assuming no distribution. With too few samples, their range."""
    ordered = sorted(samples)
    outside = _samples_outside(len(ordered), miss_rate)
    return Estimate(statistics.median(ordered), ordered[outside], ordered[-1 - outside])


def ratio_estimate(
    samples: Sequence[float], controls: Sequence[float], miss_rate: float = MISS_RATE
) -> Estimate:
    """Each sample over the control's from the same round, which cancels the clock's drift."""
    ratios = [own / other for own, other in zip(samples, controls, strict=True)]
    return median_estimate(ratios, miss_rate)


def student_tail(t: float, freedom: int) -> float:
    """The chance that Student's t exceeds this. Whole degrees of freedom give a finite sum."""
    angle, odd = math.atan(t / math.sqrt(freedom)), freedom % 2
    total, term = 0.0, math.sin(angle) * math.cos(angle) ** odd
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (1 - ((angle + total) * 2 / math.pi if odd else total)) / 2


@functools.cache
def _samples_outside(count: int, miss_rate: float) -> int:
    tail = 0
    for below in range(count):
        tail += math.comb(count, below)
        if 2 * tail / 2**count > miss_rate:
            return max(below - 1, 0)
    return 0
