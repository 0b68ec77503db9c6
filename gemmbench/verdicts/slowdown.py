"""The one rule for "slower". The better the evidence, the smaller the slowdown that counts."""

import math
from typing import NamedTuple

from gemmbench.model.statistics import Estimate

# Two workers that take turns share the clock's drift, and fresh pairs average their biases away.
_PAIRED_GPU = 0.02
_PAIRED_CPU_LEAST, _PAIRED_CPU_MOST = 0.10, 0.25
_NOISE_MARGIN = 3  # a paired CPU threshold, in half-widths of the interval
# Stored times come from separate processes, minutes or months apart. Each process has a bias of
# its own, which no interval within it can show, and only a control cancels the clock's drift.
CONTROLLED_GPU = 0.05
_SHORT_GPU, _SHORT_SECONDS = 0.10, 20e-6
_UNCONTROLLED_GPU = 0.20
_SEPARATE_CPU = 1.0  # two processes on a shared host can differ by nearly twice


class Evidence(NamedTuple):
    """How the two times behind a ratio were taken."""

    on_gpu: bool = False
    paired: bool = False  # in turns by two live workers, and not by separate processes
    noise: float = 0.0  # of paired runs: half of an interval's width, as a share
    controlled: bool = False  # separate times are from CUDA graphs, each over the same control's
    seconds: float = math.inf  # of one call
    chosen: float | None = None  # a threshold that the caller sets, whatever the rest says

    @property
    def is_within_bias(self) -> bool:
        """Whether the caller asks for so little that one pair of workers could hide it."""
        return self.on_gpu and self.threshold < _PAIRED_GPU

    @property
    def threshold(self) -> float:
        """The least slowdown that counts, as a share of the old time."""
        if self.chosen is not None:
            return self.chosen
        if self.paired and self.on_gpu:
            return _PAIRED_GPU
        if self.paired:
            return min(max(_PAIRED_CPU_LEAST, _NOISE_MARGIN * self.noise), _PAIRED_CPU_MOST)
        if not self.on_gpu:
            return _SEPARATE_CPU
        if not self.controlled:
            return _UNCONTROLLED_GPU
        return _SHORT_GPU if self.seconds < _SHORT_SECONDS else CONTROLLED_GPU


def is_slower(ratio: Estimate, evidence: Evidence) -> bool:
    """Whether a new time over an old one is a slowdown.

    Every command decides "slower" by this, and "faster" by this of the inverse ratio.
    docs/tracking.md states it.
    """
    limit = 1 + evidence.threshold
    # A paired threshold has little room for bias in it, so the interval must clear half of it.
    floor = math.sqrt(limit) if evidence.paired else 1
    return ratio.value > limit and ratio.low > floor


def quotient(new: Estimate, old: Estimate) -> Estimate:
    """Of two independent estimates. Its interval holds 1 just when theirs meet."""
    return Estimate(new.value / old.value, new.low / old.high, new.high / old.low)


def exactly(value: float) -> Estimate:
    return Estimate(value, value, value)


def inverse(ratio: Estimate) -> Estimate:
    return quotient(exactly(1), ratio)
