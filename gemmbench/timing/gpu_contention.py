"""What else is happening to the GPU, as a sentence, or "" if nothing is known against it."""

import functools
import time

from gemmbench.stacks import nvml
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.progress import say

# Reaching the power cap is left out: any large GEMM does, and taking turns cancels it.
_THROTTLES = {0x08: "a hardware slowdown", 0x60: "heat", 0x80: "its power supply"}
_BUSY_PERCENT = 5  # a display or a monitoring tool stays below this
_UTILISATION_SECONDS = 1.1  # the longest period over which the driver averages


def throttling() -> str:
    """It only explains a verdict that is already unclear, so an unknown is always worth saying."""
    try:
        reasons = nvml.throttle_reasons(_bus_id())
    except nvml.NoAnswer as cause:
        return f"whether the GPU was throttled is unknown (NVML says: {cause})"
    causes = [cause for bits, cause in _THROTTLES.items() if reasons & bits]
    return f"the GPU was throttled by {' and '.join(causes)}" if causes else ""


def other_users() -> str:
    """Call it while our workers rest. A container hides other processes, but not their load.

    A sentence makes speeds unclear, and a query that fails gives one. But a host that never
    answers would then never get a verdict, so there it is a warning and the samples decide.
    """
    sentence = ""
    # Our own last launches count too, until they leave the driver's average.
    for wait in (0, _UTILISATION_SECONDS, _UTILISATION_SECONDS):
        time.sleep(wait)
        try:
            percent = nvml.busy_percent(_bus_id())
        except nvml.NeverAnswers as cause:
            _warn_once(str(cause))
            return ""
        except nvml.NoAnswer as cause:
            sentence = f"whether another process used the GPU is unknown (NVML says: {cause})"
            continue
        if percent < _BUSY_PERCENT:
            return ""
        sentence = f"another process kept the GPU {percent}% busy"
    return sentence


@functools.cache
def _warn_once(cause: str) -> None:
    say(
        f"Whether another process uses the GPU is unknown on this host (NVML says: {cause}). "
        "Speeds hold only if none does."
    )


def _bus_id() -> str:
    gpu = find_gpu()
    if gpu is None:
        raise nvml.NeverAnswers("there is no GPU")
    return gpu.bus_id
