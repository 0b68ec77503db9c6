"""What else is happening to the GPU. It only reads, and needs no privileges."""

import contextlib
import ctypes
import functools
import time
from typing import Any

# Reaching the power cap is left out: any large GEMM does, and taking turns cancels it.
_THROTTLES = {0x08: "a hardware slowdown", 0x60: "heat", 0x80: "its power supply"}
_BUSY_PERCENT = 5
_UTILISATION_SECONDS = 1.1  # the longest period over which the driver averages


@functools.cache
def _device() -> tuple[Any, ctypes.c_void_p] | None:
    with contextlib.suppress(OSError, AttributeError):
        cuda, nvml = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnvidia-ml.so.1")
        bus, handle = ctypes.create_string_buffer(32), ctypes.c_void_p()
        if not (
            cuda.cuInit(0)
            or cuda.cuDeviceGetPCIBusId(bus, len(bus), 0)
            or nvml.nvmlInit_v2()
            or nvml.nvmlDeviceGetHandleByPciBusId_v2(bus, ctypes.byref(handle))
        ):
            return nvml, handle
    return None


def throttling() -> str:
    reasons = ctypes.c_ulonglong()
    if device := _device():
        device[0].nvmlDeviceGetCurrentClocksThrottleReasons(device[1], ctypes.byref(reasons))
    causes = [cause for bits, cause in _THROTTLES.items() if reasons.value & bits]
    return f"the GPU was throttled by {' and '.join(causes)}" if causes else ""


def other_users() -> str:
    """Call it while our workers rest. A container hides other processes, but not their load."""
    for wait in (0, _UTILISATION_SECONDS, _UTILISATION_SECONDS):
        time.sleep(wait)
        percents = (ctypes.c_uint * 2)()
        if device := _device():
            device[0].nvmlDeviceGetUtilizationRates(device[1], percents)
        if percents[0] < _BUSY_PERCENT:
            return ""
    return f"another process kept the GPU {percents[0]}% busy"
