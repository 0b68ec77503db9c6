"""Asking NVIDIA's management library. It only reads, and needs no privileges.

Workers import this module and may have no nvidia-ml-py, so it is imported when first asked.
"""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from gemmbench.support.progress import say


class NoAnswer(Exception):
    """A query failed. The message is NVML's."""


class NeverAnswers(NoAnswer):
    """It always will on this host, as in some containers and on a MIG slice."""


@functools.cache
def driver_version() -> str:
    try:
        with _asking() as nvml:
            return str(nvml.nvmlSystemGetDriverVersion())
    except NoAnswer as cause:
        say(f"The driver's version is unknown. NVML says: {cause}")
        return "unknown"


def gpu_models() -> dict[str, str]:
    """Of every GPU on the host, by UUID."""
    with _asking() as nvml:
        gpus = map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
        return {nvml.nvmlDeviceGetUUID(gpu): nvml.nvmlDeviceGetName(gpu) for gpu in gpus}


def busy_percent(bus_id: str) -> int:
    with _asking() as nvml:
        gpu = nvml.nvmlDeviceGetHandleByPciBusId(bus_id)
        return int(nvml.nvmlDeviceGetUtilizationRates(gpu).gpu)


def throttle_reasons(bus_id: str) -> int:
    """A mask of nvmlClocksThrottleReason bits."""
    with _asking() as nvml:
        gpu = nvml.nvmlDeviceGetHandleByPciBusId(bus_id)
        return int(nvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu))


@contextlib.contextmanager
def _asking() -> Iterator[Any]:
    import pynvml

    lasting = (
        pynvml.NVML_ERROR_LIBRARY_NOT_FOUND,
        pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
        pynvml.NVML_ERROR_DRIVER_NOT_LOADED,
        pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH,
        pynvml.NVML_ERROR_NOT_SUPPORTED,
        pynvml.NVML_ERROR_NOT_FOUND,
        pynvml.NVML_ERROR_NO_PERMISSION,
        pynvml.NVML_ERROR_OPERATING_SYSTEM,
    )
    try:
        pynvml.nvmlInit()  # NVML counts these, so only the first takes any time
        yield pynvml
    except pynvml.NVMLError as error:
        raise (NeverAnswers if error.value in lasting else NoAnswer)(str(error)) from None
