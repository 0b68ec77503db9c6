"""Refusing a shape that cannot fit, before anything is allocated."""

import torch

from gemmbench.errors import Unsupported
from gemmbench.problems.problem import Shape
from gemmbench.stacks.machine import host_memory

# Judging holds several float64 copies of each matrix.
_BYTES_PER_INPUT, _BYTES_PER_OUTPUT = 56, 96


def require_memory(needed: int, device: str) -> None:
    if device == "cuda":
        total = torch.cuda.get_device_properties(torch.cuda.current_device()).total_memory
    else:
        total = host_memory()
    if needed > total:
        raise Unsupported(
            f"needs about {needed / 2**30:,.0f} GiB, and the device has {total / 2**30:,.0f}"
        )


def require_room_to_judge(shape: Shape, device: str) -> None:
    m, n, k = shape
    require_memory((m + n) * k * _BYTES_PER_INPUT + m * n * _BYTES_PER_OUTPUT, device)
