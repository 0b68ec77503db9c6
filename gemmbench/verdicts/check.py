"""The verdict of `gemmbench check`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeVar

from gemmbench.measure.record import Measurement, Outcome

Verdict = Literal["pass", "fail", "inconclusive"]
_M = TypeVar("_M", bound=Measurement)


def with_probes(measurement: _M, probes: Outcome) -> _M:
    """A kernel that fails a probe fails on every row: the probe has the cleaner diagnosis."""
    if measurement.status == "skipped":
        return measurement
    if probes.wrong and measurement.status != "crashed":
        return replace(measurement, **vars(probes))
    unprobed = [f"all: {probes.reason}"] if probes.status == "skipped" else probes.not_probed
    return replace(measurement, not_probed=unprobed)


def verdict_of(measurements: Sequence[Measurement]) -> Verdict:
    ran = [measurement for measurement in measurements if measurement.status != "skipped"]
    if not ran:
        return "inconclusive"
    return "pass" if all(measurement.as_intended for measurement in ran) else "fail"
