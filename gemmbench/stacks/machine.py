"""The hardware, asked of the driver so that no command has to import torch."""

import contextlib
import ctypes
import functools
import os
import platform
import re
from pathlib import Path
from typing import NamedTuple

from gemmbench.stacks import nvml

# CUdevice_attribute
_CLOCK_KHZ, _MULTIPROCESSORS, _MEMORY_CLOCK_KHZ, _BUS_BITS, _L2_BYTES = 13, 16, 36, 37, 38
_MAJOR, _MINOR = 75, 76


class Gpu(NamedTuple):
    name: str
    arch: int
    memory: int
    l2_bytes: int
    bus_id: str  # by which NVML knows it, whatever CUDA_VISIBLE_DEVICES says
    cycles_per_second: float  # of all multiprocessors together, at the highest clock
    bytes_per_second: float
    multiprocessors: int = 0

    @property
    def driver(self) -> str:
        """Not for a worker, whose stack may have no nvidia-ml-py."""
        return nvml.driver_version()


@functools.cache
def find_gpu() -> Gpu | None:
    """The first GPU that CUDA_VISIBLE_DEVICES leaves, which is the one that workers use."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    device, name, memory = ctypes.c_int(), ctypes.create_string_buffer(256), ctypes.c_size_t()
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return None
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceTotalMem_v2(ctypes.byref(memory), device)
    bus_id = ctypes.create_string_buffer(32)
    driver.cuDeviceGetPCIBusId(bus_id, len(bus_id), device)

    def attribute(which: int) -> int:
        value = ctypes.c_int()
        driver.cuDeviceGetAttribute(ctypes.byref(value), which, device)
        return value.value

    return Gpu(
        name=name.value.decode(),
        arch=10 * attribute(_MAJOR) + attribute(_MINOR),
        memory=memory.value,
        l2_bytes=attribute(_L2_BYTES),
        bus_id=bus_id.value.decode(),
        cycles_per_second=attribute(_MULTIPROCESSORS) * attribute(_CLOCK_KHZ) * 1e3,
        bytes_per_second=2 * attribute(_MEMORY_CLOCK_KHZ) * 1e3 * attribute(_BUS_BITS) / 8,
        multiprocessors=attribute(_MULTIPROCESSORS),
    )


def newest_cuda() -> tuple[int, int] | None:
    """That the driver runs, counting a compatibility package. Ask only where there is a GPU."""
    version = ctypes.c_int()
    failed = ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return None if failed else (version.value // 1000, version.value % 1000 // 10)


@functools.cache
def cpu_name() -> str:
    with contextlib.suppress(OSError):
        text = Path("/proc/cpuinfo").read_text()
        fields = dict(re.findall(r"^(.+?)\s*: (.*)$", text, re.MULTILINE))
        if "model name" in fields:
            # Clouds give many generations the same name, so the model number goes with it.
            name = re.sub(r"\((R|TM)\)|\b(CPU|Processor)\b|@", "", fields["model name"])
            return " ".join([*name.split(), "model", fields.get("model", "unknown")])
        return f"{platform.machine()} {fields.get('CPU part', '')}".strip()
    return platform.machine()


def hardware(device: str) -> str:
    gpu = find_gpu() if device == "cuda" else None
    return gpu.name if gpu else cpu_name()


def machine_name(device: str) -> str:
    """Named for the hardware that does the work, so that like hosts share a curve."""
    return re.sub(r"[^a-z0-9.]+", "-", hardware(device).lower()).strip("-")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def host_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
