"""Timing in turns, so that a drift of the clock falls on both sides alike."""

import time
from collections.abc import Callable, Sequence

Samples = tuple[list[float], list[float]]  # of each side, one for each round
_ROUNDS_BEFORE_A_FALL, _ROUNDS_AFTER_A_FALL = 4, 3
_FALL = 1.015  # in time. At one clock, the rounds of a large product agree within about 0.5%


def in_turns(
    order: Sequence[int],
    take: Callable[[list[int]], Sequence[float]],
    enough: Callable[[Samples, float], bool],
) -> Samples:
    """Rounds of A B B A and B A A B. `order` holds 0, 1 or both, in the order of the first round.

    `take` times the sides that it is given. `enough` gets the samples and the seconds spent.
    """
    samples: Samples = ([], [])
    order, began = list(order), time.monotonic()
    while True:
        sides = [*order, *reversed(order)]
        seconds = list(zip(sides, take(sides), strict=True))
        for side in order:
            # The faster of its two, since an interruption only ever adds time.
            fastest = min(value for whose, value in seconds if whose == side)
            samples[side].append(float(f"{fastest:.5g}"))
        if enough(samples, time.monotonic() - began):
            return samples
        order.reverse()


def before_the_clock_fell(samples: Samples) -> Samples:
    """Leaves out the rounds from which a side's time rose and stayed up, if there are any.

    A GPU lowers its clock some tens of milliseconds into a heavy load. That slows a kernel and its
    control unequally, so their ratio would depend on how long the sampling happened to last.
    """
    for kept in range(_ROUNDS_BEFORE_A_FALL, len(samples[0]) - _ROUNDS_AFTER_A_FALL + 1):
        if any(side and min(side[kept:]) > _FALL * max(side[:kept]) for side in samples):
            return samples[0][:kept], samples[1][:kept]
    return samples
