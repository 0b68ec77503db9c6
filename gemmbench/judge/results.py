"""What a call's result must be, apart from its values: its form, its bounds, and its caller's."""

import contextlib
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from gemmbench import formats
from gemmbench.judge.locating import locate
from gemmbench.judge.staging import OUTPUT_GUARD_BYTE, Placed, fill, filled_with, same_bits
from gemmbench.judge.trials import Trial
from gemmbench.model.faults import Fault

# Results that are held, so that a ring of this many buffers still shows.
_MOST_KEPT, _MOST_KEPT_BYTES = 16, 2**27


def in_due_form(result: Any, trial: Trial, dtype: torch.dtype, device: str) -> list[Tensor]:
    """The outputs. The first has the declared type, and any others whichever they like."""
    several = isinstance(result, tuple | list) and trial.outputs > 1
    outputs: list[Any] = list(result) if several else [result]
    if isinstance(result, list) and len(result) == 1:
        outputs = result
    if len(outputs) != trial.outputs:
        flaw = f"{len(outputs)} of the {trial.outputs} outputs that its reference gives"
        raise Fault("output-form", f"It returned {flaw}.")
    shapes = [trial.expected.shape, *(expected.shape for expected in trial.further)]
    for index, out in enumerate(outputs):
        if not isinstance(out, Tensor):
            flaw = f"{type(out).__name__}, not a tensor. Return the product, or take `out`"
        elif type(out) not in (Tensor, torch.nn.Parameter):
            flaw = f"a {type(out).__name__}, which could put its work off. Return a plain tensor"
        elif index < len(shapes) and tuple(out.shape) != shapes[index]:
            flaw = f"shape {tuple(out.shape)} {trial.note}, where {shapes[index]} is due"
        elif index == 0 and out.dtype != dtype:
            seen, due = (str(kind).removeprefix("torch.") for kind in (out.dtype, dtype))
            flaw = f"dtype {seen}, where {due} is due. Convert it"
            flaw += f', or declare out_dtype="{seen}"' if seen in formats.outputs() else ""
        elif out.device.type != device:
            flaw = f"a tensor on the device {out.device.type}, but its inputs are on {device}"
        else:
            continue
        raise Fault("output-form", f"It returned {flaw}.")
    return outputs


def require_further_outputs(trial: Trial, outputs: Sequence[Tensor]) -> None:
    """Only once the first is right, since that has the better diagnosis."""
    for number, (expected, out) in enumerate(zip(trial.further, outputs[1:], strict=False), 2):
        if out.is_floating_point():  # its type may be narrower than the declared one
            kind = torch.finfo(out.dtype)
            rounding = expected.value.abs().clamp(min=kind.smallest_normal) * kind.eps / 2
            expected = replace(expected, budget=expected.budget + rounding)
        if (wrong := expected.wrong(out)).any() and trial.expected.holds(outputs[0]):
            raise Fault(
                "budget",
                f"Its output number {number} is outside its error budget in {locate(wrong)} "
                f"{trial.note}, and its first is right.",
            )


def unfinished(trial: Trial, *, in_thread: bool) -> Fault:
    where, advice = (
        ("thread", "Wait for that thread before returning.")
        if in_thread
        else ("stream", "Make the current stream wait for it, with wait_stream or an event.")
    )
    return Fault(
        where,
        f"It leaves work running on another {where}: its output changed after it had returned, "
        f"{trial.note}. {advice}",
    )


def stray_write(trial: Trial, side: str, *, own: bool) -> Fault:
    what = "the output or workspace that it allocated" if own else "its output"
    return Fault(
        "out-of-bounds",
        f"It writes outside {what}, {side} it, {trial.note}. Mask the stores of partial tiles, "
        "and use the output's strides.",
    )


def spoilt_side(out: Placed) -> str | None:
    """Where `out`'s guards were written to, if anywhere."""
    tensor, memory = out.tensor, out.memory.clone()
    start = int(tensor.storage_offset())
    fill(memory.as_strided(tensor.shape, tensor.stride(), start), OUTPUT_GUARD_BYTE)
    spoilt = ~filled_with(memory, OUTPUT_GUARD_BYTE)
    if not bool(spoilt.any()):
        return None
    first = int(spoilt.nonzero()[0])
    last = start + sum(
        (n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return "before" if first < start else "after" if first > last else "between the rows of"


def share_memory(first: Tensor, second: Tensor) -> bool:
    one, other = first.untyped_storage(), second.untyped_storage()
    return (
        one.data_ptr() < other.data_ptr() + other.nbytes()
        and other.data_ptr() < one.data_ptr() + one.nbytes()
    )


class Kept:
    """Earlier results, held as a caller would hold them, each beside a copy of what it was."""

    def __init__(self) -> None:
        self._held: deque[tuple[Tensor, Tensor]] = deque(maxlen=_MOST_KEPT)

    def add(self, live: Tensor, copy: Tensor, trial: Trial | None) -> None:
        """Raises Fault if this call overwrote an earlier result. With no trial, that is allowed."""
        for earlier, was in self._held if trial else ():
            # torch refuses to read an output of its own CUDA graphs once it is overwritten.
            with contextlib.suppress(RuntimeError):
                reused = share_memory(earlier, live) and not same_bits(earlier, was)
                if trial and reused and not _belongs_to_a_graph(live):
                    raise Fault(
                        "reused-output",
                        f"A later call overwrites its result, {trial.note}: both are in one "
                        "buffer. Return a new tensor, or declare reuses_output=True.",
                    )
        self._held.append((live, copy))
        while len(self._held) > 1 and sum(was.nbytes for _, was in self._held) > _MOST_KEPT_BYTES:
            self._held.popleft()

    def holds(self, tensor: Tensor) -> bool:
        return any(share_memory(earlier, tensor) for earlier, _ in self._held)

    def last_has_changed(self) -> bool:
        return bool(self._held) and not same_bits(*self._held[-1])

    def clear(self) -> None:
        self._held.clear()


def _belongs_to_a_graph(tensor: Tensor) -> bool:
    """A CUDA graph has a memory pool of its own, and always writes to the same place in it."""
    return tensor.is_cuda and any(
        0 <= tensor.data_ptr() - segment["address"] < segment["total_size"]
        and tuple(segment["segment_pool_id"]) != (0, 0)
        for segment in torch.cuda.memory_snapshot()
    )
