"""What two stored measurements of one case say of its speed, when taken by separate processes."""

import math

from gemmbench.model.measurement import UNTIMED_FAULTS, Measurement
from gemmbench.model.statistics import Estimate
from gemmbench.verdicts.history import Series
from gemmbench.verdicts.probing import case_is_right
from gemmbench.verdicts.slowdown import Evidence, exactly, is_slower, quotient

_FEWEST_SAMPLES = 2  # one sample has no interval
_OWN_SHARE = 1 / 3  # of a step in the ratio, below which the control made it


def timed_part(series: Series) -> Series:
    """The points whose times mean something."""
    right = ((p, m) for p, m in series if case_is_right(m) and m.fault not in UNTIMED_FAULTS)
    return [(p, m) for p, m in right if len(m.samples) >= _FEWEST_SAMPLES]


def comparable_times(first: Measurement, second: Measurement) -> tuple[Estimate, Estimate]:
    """Their ratios to the control if they share one, and otherwise their seconds."""
    shared = _share_a_control(first, second)
    one, other = (m.ratio if shared else m.time for m in (first, second))
    assert one and other
    return one, other


def slowdown(first: Measurement, second: Measurement) -> float:
    """The second's comparable time over the first's."""
    before, after = comparable_times(first, second)
    return after.value / before.value


def is_mostly_the_controls(first: Measurement, second: Measurement) -> bool:
    """Whether the kernel's own time makes little of the step in its ratio, either way."""
    assert first.time and second.time
    step, own = math.log(slowdown(first, second)), math.log(second.time.value / first.time.value)
    return own * step < _OWN_SHARE * step**2


def slower(good: Measurement, bad: Measurement, *, intervals: bool = True) -> bool:
    """Puts two stored measurements to the rule. Levels, whose noise is known, need no intervals."""
    assert good.time and bad.time
    if good.timer != bad.timer:
        return False
    evidence = Evidence(
        on_gpu=good.timer != "clock",
        controlled=good.timer != "events" and _share_a_control(good, bad),
        seconds=good.time.value,
    )
    fast, slow = comparable_times(good, bad)
    ratios = [quotient(slow, fast)]
    if not evidence.on_gpu:
        # A CPU's neighbours can slow the kernel or its control alone, so the times must agree.
        ratios.append(quotient(bad.time, good.time))
    return all(is_slower(r if intervals else exactly(r.value), evidence) for r in ratios)


def _share_a_control(first: Measurement, second: Measurement) -> bool:
    return first.control == second.control and bool(
        first.control_samples and second.control_samples
    )
