"""Putting values in memory as a recorded tensor lay: with its strides and its alignment."""

from typing import TYPE_CHECKING

from gemmbench.model.product import FULL_ALIGNMENT, Tensor

if TYPE_CHECKING:
    import torch


def repeats_elements(recorded: Tensor) -> bool:
    """Whether two indices may lead to one element, as in a tensor that is broadcast."""
    reach = 1
    for stride, size in sorted(zip(recorded.strides, recorded.sizes, strict=True)):
        if size > 1 and stride < reach:
            return True
        reach += (size - 1) * stride
    return False


def repeated_as(values: "torch.Tensor", recorded: Tensor) -> "torch.Tensor":
    """Some of the values, in a dense tensor that repeats them just where the recorded one does."""
    import torch

    if not repeats_elements(recorded):
        return values
    places = torch.arange(_span(recorded), device=values.device) % values.numel()
    seen = _bits(values).flatten()[places].as_strided(recorded.sizes, recorded.strides)
    corner = seen if seen.numel() == values.numel() else seen[: len(values)]
    return corner.contiguous().view(values.dtype).reshape(values.shape)


def laid_out(values: "torch.Tensor", recorded: Tensor) -> "torch.Tensor":
    """Zeros pad them to the recorded sizes. Those that it cannot hold are left as they lie."""
    import torch

    is_aligned = recorded.alignment == FULL_ALIGNMENT
    if is_aligned and (values.shape, values.stride()) == (recorded.sizes, recorded.strides):
        return values  # and so it stays between the judge's guards
    size = values.element_size()
    memory = _bits(values).new_zeros(_span(recorded) + 2 * FULL_ALIGNMENT // size)
    start = (recorded.alignment - memory.data_ptr()) % FULL_ALIGNMENT // size
    made = memory.as_strided(recorded.sizes, recorded.strides, start)
    corner = made[tuple(map(slice, values.shape))]
    distinct = tuple(slice(None if stride else 1) for stride in recorded.strides)
    corner[distinct] = _bits(values)[distinct]
    if repeats_elements(recorded) and not torch.equal(corner, _bits(values)):
        return values
    return made.view(values.dtype)


def _span(recorded: Tensor) -> int:
    return 1 + sum((n - 1) * step for n, step in zip(recorded.sizes, recorded.strides, strict=True))


def _bits(values: "torch.Tensor") -> "torch.Tensor":
    """As integers, which can be indexed and compared whatever the type, and whether NaN or not."""
    import torch

    return values.view(getattr(torch, f"int{8 * values.element_size()}"))
