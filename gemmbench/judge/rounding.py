"""Rounding float64 tensors to fewer bits, and telling how someone else rounded them."""

from typing import NamedTuple

import torch
from torch import Tensor

_EXPONENT_MASK = 0x7FF << 52
_SAMPLE = 2**14


class Rounding(NamedTuple):
    bits: int
    mode: str  # exact, rounded, truncated, rounded up, ...; empty if it is none of these


def last_place(values: Tensor, bits: int) -> Tensor:
    """What the last of `bits` fraction bits is worth, in each value."""
    return (values.view(torch.int64) & _EXPONENT_MASK).view(torch.float64) * 2.0**-bits


def narrowed(values: Tensor, rounding: Rounding) -> Tensor:
    unit = last_place(values, rounding.bits).clamp(min=2.0**-1000)
    steps = values / unit
    return (steps.trunc() if rounding.mode == "truncated" else steps.round()) * unit


def rounding_of(seen: Tensor, exact: Tensor) -> Rounding | None:
    """The one rounding that turns every exact value into the one seen, if there is one."""
    if not bool(seen.isfinite().all()):
        return None
    sample = seen.flatten()[:: max(1, seen.numel() // _SAMPLE) | 1].contiguous()
    fractions = sample.view(torch.int64) | 1 << 52
    bits = 53 - int((fractions & -fractions).min()).bit_length()
    excess = (seen - exact) / last_place(exact, bits).clamp(min=2.0**-1000)
    outwards = excess * exact.sign()
    low, high, least, most = torch.stack([*excess.aminmax(), *outwards.aminmax()]).tolist()
    if max(-low, high) <= 0.5:
        return Rounding(bits, "rounded")
    if max(-low, high) >= 1:
        return None
    one_sided = {
        "truncated": most <= 0,
        "rounded away from zero": least >= 0,
        "rounded down": high <= 0,
        "rounded up": low >= 0,
    }
    return next((Rounding(bits, mode) for mode, holds in one_sided.items() if holds), None)
