"""Putting operands in memory: in a layout, and between guards that show stray reads and writes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmbench.formats.base.probes import Operands
from gemmbench.model.layout import Layout

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# Bytes that fill memory. All ones is NaN in every float format, and 0x5A a large finite number.
NAN_BYTE, FINITE_BYTE = 0xFF, 0x5A
# Around an output. Not NaN, which is what a stray store would hold after a stray load.
OUTPUT_GUARD_BYTE = 0x6B
_GUARD_STEP = 512  # elements, so that a guard keeps the allocator's alignment
_GUARD_ROWS, _LARGEST_GUARD = 128, 2**17
_SLICED_BY, _PADDED_TO = 48, 64  # elements


class Placed(NamedTuple):
    tensor: Tensor
    memory: Tensor  # the tensor and all that is around it, as integers


def raw(tensor: Tensor) -> Tensor:
    """The same bits as integers, so that NaN equals NaN and FP8 can be compared."""
    return tensor.view(_INTEGERS[tensor.element_size()])


def same_bits(first: Tensor, second: Tensor) -> bool:
    return torch.equal(raw(first), raw(second))


def repeated(byte: int, size: int) -> int:
    """The integer of `size` bytes that are all this one."""
    return int.from_bytes(bytes([byte]) * size, "little", signed=True)


def fill(tensor: Tensor, byte: int) -> None:
    raw(tensor).fill_(repeated(byte, tensor.element_size()))


def filled_with(tensor: Tensor, byte: int) -> Tensor:
    """Which elements hold nothing but this byte."""
    return raw(tensor) == repeated(byte, tensor.element_size())


def guard_length(strides: Sequence[int]) -> int:
    """In elements: a tile's worth of rows, within reason."""
    reach = min(_GUARD_ROWS * max(strides, default=1), _LARGEST_GUARD)
    return (reach // _GUARD_STEP + 1) * _GUARD_STEP


def allocate(
    shape: Sequence[int], dtype: torch.dtype, device: Any, layout: Layout, guard: int | None
) -> Placed:
    """The layout is that of the last two dimensions. `guard` fills all, and None adds no guards."""
    order = list(range(len(shape)))[::-1]  # from the fastest dimension to the slowest
    if layout.column:
        order[:2] = order[:2][::-1]
    strides, span = [0] * len(shape), 2 if layout.strided else 1
    for dimension in order:
        strides[dimension] = span
        span *= max(shape[dimension], 1)
        if dimension == order[0] and layout.padded:
            span += _PADDED_TO - span % _PADDED_TO
        if dimension == order[0] and layout.sliced:
            span += _SLICED_BY
        if layout.sliced and order[1:-1] and dimension == order[1]:  # batches lie apart too
            span += strides[dimension]
    margin = 0 if guard is None else guard_length(strides)
    start = margin + layout.offset
    memory = torch.empty(start + span + margin, dtype=dtype, device=device)
    if guard is not None:
        fill(memory, guard)
    return Placed(memory.as_strided(shape, strides, start), raw(memory))


def place(operands: Operands, layouts: Mapping[str, Layout], guard: int | None) -> Operands:
    """Fresh copies of the operands, each a Placed. What is not a tensor is passed through.

    What `out` is to hold is left out, since each call gets an output of its own.
    """
    placed = {name: operand for name, operand in operands.items() if name != "out"}
    for name, operand in placed.items():
        if not isinstance(operand, Tensor):
            continue
        if operand.is_contiguous():
            layout = layouts.get(name, Layout())
            placed[name] = allocate(operand.shape, operand.dtype, operand.device, layout, guard)
            raw(placed[name].tensor).copy_(raw(operand))
        else:  # a user's own input, in the layout that the user chose
            strides = list(zip(operand.shape, operand.stride(), strict=True))
            span = 1 + sum((size - 1) * stride for size, stride in strides)
            memory = operand.as_strided((span,), (1,)).clone()
            placed[name] = Placed(memory.as_strided(operand.shape, operand.stride()), raw(memory))
    return placed


def tensors_of(placed: Operands) -> tuple[Any, ...]:
    return tuple(item.tensor if isinstance(item, Placed) else item for item in placed.values())
