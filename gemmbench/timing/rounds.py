"""Timing in turns, so that a drift of the clock falls on both sides alike."""

import time
from collections.abc import Callable, Sequence

Samples = tuple[list[float], list[float]]  # of each side, one for each round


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
