"""Summaries of time samples that outliers and drift do not move."""

import functools
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

_MISS_RATE = 0.05


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def spread(self) -> float:
        return (self.high - self.low) / self.value


def median_estimate(samples: Sequence[float]) -> Estimate:
    """The median and its 95% interval, assuming no distribution. Under 6 samples, their range."""
    ordered = sorted(samples)
    outside = _samples_outside(len(ordered))
    return Estimate(statistics.median(ordered), ordered[outside], ordered[-1 - outside])


def ratio_estimate(samples: Sequence[float], controls: Sequence[float]) -> Estimate:
    """Each sample over the control's from the same round, which cancels the clock's drift."""
    return median_estimate([own / other for own, other in zip(samples, controls, strict=True)])


@functools.cache
def _samples_outside(count: int) -> int:
    tail = 0
    for below in range(count):
        tail += math.comb(count, below)
        if 2 * tail / 2**count > _MISS_RATE:
            return max(below - 1, 0)
    return 0
