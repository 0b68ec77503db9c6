"""Putting operands in memory: in a layout, and between guards that show stray reads and writes."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmbench.formats.operands import Operands
from gemmbench.model.spec import Spec

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
# Bytes that fill memory. All ones is NaN in every float format, and 0x5A a large finite number.
NAN_BYTE, FINITE_BYTE = 0xFF, 0x5A
_GUARD_STEP = 512  # elements, so that a guard keeps the allocator's alignment
_GUARD_ROWS, _LARGEST_GUARD = 128, 2**17
_ROW_PADDING = 48


class Placed(NamedTuple):
    tensor: Tensor
    memory: Tensor  # the tensor and all that is around it, as integers


def raw(tensor: Tensor) -> Tensor:
    """The same bits as integers, so that NaN equals NaN and FP8 can be compared."""
    return tensor.view(_INTEGERS[tensor.element_size()])


def same_bits(first: Tensor, second: Tensor) -> bool:
    return torch.equal(raw(first), raw(second))


def fill_memory(tensor: Tensor, byte: int) -> None:
    """All of its storage, whatever its strides."""
    tensor.new_zeros(0, dtype=torch.uint8).set_(tensor.untyped_storage()).fill_(byte)


def declared_layouts(spec: Spec) -> tuple[str, str]:
    return spec.a_layout, spec.b_layout


def allocate(
    shape: tuple[int, ...], dtype: torch.dtype, device: Any, layout: str, fill: int | None
) -> Placed:
    """`layout` is row, column or strided; "sliced" or "offset" may follow. No fill, no guards."""
    size = torch.Size(shape)
    strides, span = torch.empty(size, device="meta").stride(), size.numel()
    if len(size) == 2:
        outer, inner = size[::-1] if "column" in layout else size
        step = 2 if "strided" in layout else 1
        pitch = inner * step + _ROW_PADDING * ("sliced" in layout)
        strides, span = (step, pitch) if "column" in layout else (pitch, step), outer * pitch
    guard = 0
    if fill is not None:
        reach = min(_GUARD_ROWS * max(strides, default=1), _LARGEST_GUARD)
        guard = (reach // _GUARD_STEP + 1) * _GUARD_STEP
    start = guard + ("offset" in layout)
    memory = torch.empty(start + span + guard, dtype=dtype, device=device)
    if fill is not None:
        memory.view(torch.uint8).fill_(fill)
    return Placed(memory.as_strided(size, strides, start), raw(memory))


def place(
    spec: Spec, operands: Operands, layouts: tuple[str, str], fill: int | None
) -> list[Placed | Any]:
    """Fresh copies of the operands. Anything that is not a tensor is passed through."""
    placed = []
    for index, operand in enumerate(operands):
        if not isinstance(operand, Tensor):
            placed.append(operand)
            continue
        layout = layouts[index] if index < len(layouts) else "row"
        if spec.own_reference and not operand.is_contiguous():  # the user chose this layout
            copy = torch.empty_strided(
                operand.shape, operand.stride(), dtype=operand.dtype, device=operand.device
            )
            item = Placed(copy, raw(copy))
        else:
            item = allocate(operand.shape, operand.dtype, operand.device, layout, fill)
        raw(item.tensor).copy_(raw(operand))
        placed.append(item)
    return placed


def tensors_of(placed: list[Placed | Any]) -> Operands:
    return tuple(item.tensor if isinstance(item, Placed) else item for item in placed)


@contextlib.contextmanager
def filling_empty_tensors(fill: int) -> Iterator[None]:
    """Makes torch.empty and its kin hold `fill`, which shows what a kernel leaves unwritten."""

    def filling(allocator: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @functools.wraps(allocator)
        def allocate_filled(*arguments: Any, **keywords: Any) -> Tensor:
            tensor = allocator(*arguments, **keywords)
            if tensor.is_floating_point() and not tensor.is_meta:
                fill_memory(tensor, fill)
            return tensor

        return allocate_filled

    names = [
        (torch, "empty"),
        (torch, "empty_like"),
        (torch, "empty_strided"),
        (Tensor, "new_empty"),
    ]
    originals = [(owner, name, getattr(owner, name)) for owner, name in names]
    try:
        for owner, name, original in originals:
            setattr(owner, name, filling(original))
        yield
    finally:
        for owner, name, original in originals:
            setattr(owner, name, original)
