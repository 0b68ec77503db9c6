"""The verdict of `gemmbench check`."""

from collections.abc import Sequence
from typing import Literal

from gemmbench.model.measurement import Measurement

Verdict = Literal["pass", "fail", "inconclusive"]


def verdict_of(measurements: Sequence[Measurement]) -> Verdict:
    ran = [measurement for measurement in measurements if measurement.status != "skipped"]
    if not ran:
        return "inconclusive"
    return "pass" if all(measurement.as_intended for measurement in ran) else "fail"
