"""What fits in memory, asked before anything is allocated."""

import contextlib
import re
from pathlib import Path

from gemmbench import formats
from gemmbench.model.faults import Undecided
from gemmbench.model.problem import Shape
from gemmbench.model.spec import Spec
from gemmbench.stacks.machine import find_gpu, host_memory

# Judging holds several float64 copies of each matrix.
_BYTES_PER_INPUT, _BYTES_PER_OUTPUT = 64, 160
_BYTES_FOR_PIECES = 2**31  # what judging in pieces needs beside the operands and the output
_CONTAINER_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def has_room_to_judge(spec: Spec, shape: Shape, device: str, share: float = 1) -> bool:
    """Whole, with every guard and probe. In a worker."""
    a, b, out = _elements(spec, shape)
    return (a + b) * _BYTES_PER_INPUT + out * _BYTES_PER_OUTPUT <= share * _room(device)


def has_room_to_run(spec: Spec, shape: Shape, device: str, copies: int = 1) -> bool:
    return _bytes_to_run(spec, shape, copies) <= _room(device)


def require_room_to_run(spec: Spec, shape: Shape, device: str) -> None:
    """In a worker. Running out because of other processes would be blamed on the kernel."""
    if not has_room_to_run(spec, shape, device):
        raise Undecided("memory", f"{_shortage(_bytes_to_run(spec, shape), _room(device))} free")


def why_too_large(spec: Spec, shape: Shape, device: str) -> str | None:
    """For a process with no torch: whether it would not fit even on an idle device."""
    gpu, needed = find_gpu(), _bytes_to_run(spec, shape)
    room = _host_limit() if device == "cpu" else gpu.memory if gpu else needed
    return _shortage(needed, room) if needed > room else None


def _elements(spec: Spec, shape: Shape) -> tuple[int, int, int]:
    """Of A, B and the output."""
    (m, n, k), count = shape, shape.count or 1
    rows = m * count if spec.leading_axis == "batch" else m
    return rows * k, count * k * n, rows * n


def _bytes_to_run(spec: Spec, shape: Shape, copies: int = 1) -> int:
    (a, b, out), stored = _elements(spec, shape), formats.of(spec)
    tensors = a * stored.a.size + b * stored.b.size + out * formats.number(spec.out_dtype).size
    return copies * tensors + min(_BYTES_FOR_PIECES, tensors)


def _room(device: str) -> int:
    return _free_on_gpu() if device == "cuda" else min(_host_limit(), _free_on_host())


def _shortage(needed: int, room: int) -> str:
    return f"needs about {needed / 2**30:,.1f} GiB, and the device has {room / 2**30:,.0f}"


def _free_on_gpu() -> int:
    """What this worker holds counts as free, since it is left from the case before."""
    import torch

    return torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved()


def _free_on_host() -> int:
    try:
        text = Path("/proc/meminfo").read_text() + Path("/proc/self/status").read_text()
    except OSError:
        return host_memory()
    found = dict(re.findall(r"^(MemAvailable|RssAnon):\s*([0-9]+) kB", text, re.MULTILINE))
    return 1024 * sum(map(int, found.values())) if "MemAvailable" in found else host_memory()


def _host_limit() -> int:
    limits = [host_memory()]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):  # "max" means none
            limits.append(int(path.read_text()))
    return min(limits)
