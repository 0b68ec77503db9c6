"""Whether a case is less accurate on one stack than on another, given the same inputs."""

import math
from typing import NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.verdicts.speed import Change

_UNIT = 2.0**-24  # of a float32 sum
# The same inputs round the same way, so little but the order of the sum can move the error.
_GROWTH = 1.15
_FEW_ELEMENTS = 4  # an error taken over n elements wanders by about this over √n
_WRONG_DIFFERENTLY = 2


class Accuracy(NamedTuple):
    change: Change
    reason: str = ""


def error_grew(good: Measurement, bad: Measurement) -> bool:
    """By more than summing in another order explains."""
    if good.error is None or bad.error is None:
        return False
    m, n, k = bad.shape
    reordering = _UNIT * math.sqrt(k)
    if bad.claim not in ("float32", "tf32x3", "float64"):
        # A tensor core truncates as it adds, so there the error follows the length of the chain.
        reordering = max(reordering, _UNIT * k / 8)
    chance = 1 + _FEW_ELEMENTS / math.sqrt(m * n)
    return bad.error > chance * math.hypot(_GROWTH * good.error, reordering)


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
        return _wrong_on_both(old, new)
    if old.status != new.status:
        return Accuracy(
            "better" if old.wrong else "same", "It is wrong on purpose on one side only."
        )
    if error_grew(old, new):
        return Accuracy("worse", "Its error grew by more than reordering a sum explains.")
    return Accuracy("better" if error_grew(new, old) else "same")


def _wrong_on_both(old: Measurement, new: Measurement) -> Accuracy:
    reason = f"It is wrong on both sides. {new.reason}"
    if new.status == "crashed" and old.status == "fail":
        return Accuracy("worse", reason)
    if old.error and new.error and new.error > _WRONG_DIFFERENTLY * old.error:
        return Accuracy("worse" if error_grew(old, new) else "unclear", reason)
    return Accuracy("unclear", reason)
