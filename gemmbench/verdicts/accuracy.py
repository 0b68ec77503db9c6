"""The one rule for "less accurate", and what it makes of a case on two stacks."""

import math
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.verdicts.speed import Direction

# The same inputs round the same way, so an error repeats closely. A second rounding of the output
# makes it 1.41 times as large, and that must show.
_GROWTH = 1.15
# The error of these faults depends on timing or on what memory held, and so does not repeat.
_ERRATIC_FAULTS, _ERRATIC_GROWTH = ("race", "stale", "unwritten", "out-of-bounds"), 2.0
_FEW_ELEMENTS = 4  # an error taken over n elements wanders by about this over √n
_PRODUCTS_PER_TRUNCATION = 8  # the fewest that a tensor core adds in one step


class Accuracy(NamedTuple):
    change: Direction
    reason: str = ""


def error_grew(good: Measurement, bad: Measurement) -> bool:
    """Whether one case's error grew by more than summing in another order explains.

    Every command decides "less accurate" by this. docs/tracking.md states it.
    """
    if good.error is None or bad.error is None:
        return False
    return bad.error > error_limit(good, bad)


def error_limit(good: Measurement, bad: Measurement) -> float:
    """The most that `bad`'s error may be and still count as the same as `good`'s."""
    assert good.error is not None
    m, n, k = bad.shape
    erratic = good.fault in _ERRATIC_FAULTS or bad.fault in _ERRATIC_FAULTS
    growth = _ERRATIC_GROWTH if erratic else _GROWTH
    chance = 1 + _FEW_ELEMENTS / math.sqrt(m * n)
    # Roundings cancel like a random walk, while truncations all go one way and so add up.
    roundings = math.sqrt(k)
    if _may_truncate(good, bad):
        roundings = max(roundings, k / _PRODUCTS_PER_TRUNCATION)
    reordering = roundings * 2.0 ** -(bad.accumulator_bits + 1)
    return chance * math.hypot(growth * good.error, reordering, bad.narrowing)


def _may_truncate(good: Measurement, bad: Measurement) -> bool:
    """Whether a longer chain of truncated sums is a fair way to reorder this case.

    The first release did not record it. Where neither side did, sums are taken to round, as that
    release's `track` took them, so that what it found is still found.
    """
    truncates = good.accumulator_truncates
    if truncates is None:
        truncates = bad.accumulator_truncates
    # Inputs whose products are too wide for the accumulator, as in three TF32 products, stand for
    # its full precision. Such a kernel has to keep its chains short.
    narrow_inputs = 2 * (good.bits or 0) < bad.accumulator_bits
    return bool(truncates) and narrow_inputs


def accuracy_of(old: Measurement, new: Measurement) -> Accuracy:
    if new.status == "skipped":
        return Accuracy("skipped", new.reason)
    if old.status == "skipped":
        if new.as_intended:
            return Accuracy("skipped", f"only the new stack runs it: {old.reason}")
        return Accuracy("unclear", f"The old stack does not run it. {new.reason}")
    if old.as_intended and not new.as_intended:
        return Accuracy("worse", new.reason)
    if new.as_intended and not old.as_intended:
        return Accuracy("better", f"The fault was this: {old.reason}")
    if not new.as_intended:
        worse = (old.status, new.status) == ("fail", "crashed") or error_grew(old, new)
        return Accuracy("worse" if worse else "unclear", f"It is wrong on both sides. {new.reason}")
    if old.status != new.status:
        return Accuracy(
            "better" if old.wrong else "same", "It is wrong on purpose on one side only."
        )
    if error_grew(old, new):
        return Accuracy("worse", "Its error grew by more than reordering a sum explains.")
    return Accuracy("better" if error_grew(new, old) else "same")
