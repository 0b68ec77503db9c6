"""The verdict of `gemmbench check`."""

from collections.abc import Sequence
from typing import Literal

from gemmbench.model.measurement import Measurement

Verdict = Literal["pass", "fail", "inconclusive"]


def verdict_of(measurements: Sequence[Measurement]) -> Verdict:
    ran = [measurement for measurement in measurements if measurement.status != "skipped"]
    if not all(measurement.as_intended for measurement in ran):
        return "fail"
    return "pass" if ran and not any(m.undecided for m in measurements) else "inconclusive"
