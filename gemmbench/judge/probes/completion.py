"""Probes of whether a call's work is done when it returns, as far as its caller can tell."""

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from gemmbench.judge import results
from gemmbench.judge.diagnosis import judge, passes
from gemmbench.judge.staging import NAN_BYTE, OUTPUT_GUARD_BYTE, fill, filled_with, same_bits
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Problem, Shape

_THREAD_DELAY_SECONDS = 0.1
# About a millisecond, in which the host queues the kernel and what reads its output.
_STREAM_DELAY_CYCLES = 2_000_000
_LONGER_DELAYS = (1, 8, 64)  # times that, for a slow host
_OTHER_STREAMS_DELAY_CYCLES = 10_000_000
_BLOCK_BYTES = 512  # torch's CUDA allocator rounds each size up to this


def probe_first_call(tested: KernelUnderTest, shape: Shape) -> None:
    """With any thread that it starts held back. A steady fault is left to the other probes."""
    trial = tested.plain_trial(shape, 1)
    with _new_threads_delayed():
        out = tested.run(trial)
    right = trial.expected.holds(out)
    if not right or tested.started_a_thread:
        tested.require_settled(trial)
    if not right and passes(tested, trial):
        judge(tested, trial, out)


def probe_streams(tested: KernelUnderTest, shape: Shape) -> None:
    """Holds streams back, so that work which is not ordered with them shows however short it is."""
    if tested.device != "cuda":
        return
    # Values that no call has seen, so that no memory holds their product by chance.
    trial, stream = tested.random_trial(Problem(shape), 1), torch.cuda.default_stream()
    with _other_streams_delayed():
        at_return, later = _call_behind(tested, trial, stream, late_input=False)
    if trial.expected.holds(at_return):
        at_return, later = _call_behind(tested, trial, stream, late_input=True)
    if trial.expected.holds(at_return):
        return
    if trial.expected.holds(later):
        tested.blame(trial)
        raise results.unfinished(trial, in_thread=False)
    again = _call_behind(tested, trial, stream, late_input=True)[1]
    if not trial.expected.holds(again) and passes(tested, trial):
        tested.blame(trial)
        raise Fault(
            "stream",
            f"It starts on another stream before its inputs are ready, {trial.note}, and is right "
            "when they are. Make that stream wait for the current one, with wait_stream.",
        )


def ignores_the_current_stream(tested: KernelUnderTest, trial: Trial, *, wrong: bool) -> bool:
    """Whether it launches on the default stream, whichever is current. It is right only there."""
    at_return, later = _call_behind(tested, trial, _other_stream(), late_input=False)
    return not (same_bits(at_return, later) and (wrong or trial.expected.holds(later)))


def probe_slack(tested: KernelUnderTest, shape: Shape) -> None:
    """An output that is allocated in C++ has no guards, so its block's spare bytes serve."""
    trial = tested.plain_trial(shape)
    size = trial.expected.value.numel() * tested.operation.output.size
    if tested.device != "cuda" or not size % _BLOCK_BYTES:
        return
    tested.run(trial)  # so that nothing is left to set up
    placed = tested.stage(trial)
    arguments, out = tested.prepare(trial, placed)
    if out or tested.seen.in_place:
        return

    def block() -> Tensor:
        return torch.empty(size + -size % _BLOCK_BYTES, dtype=torch.uint8, device="cuda")

    # The allocator hands out the block that was freed last, if that has the size asked for.
    address = block().fill_(OUTPUT_GUARD_BYTE).data_ptr()
    tested.synchronise()
    freed = _blocks_freed()
    with tested.calling(trial):
        result = tested.kernel.run(arguments, None)
        tested.synchronise()
    # A temporary of its own may have lain there first.
    is_there = isinstance(result, Tensor) and result.data_ptr() == address
    if not (is_there and result.untyped_storage().nbytes() == size and freed == _blocks_freed()):
        return
    del result
    memory = block()
    if memory.data_ptr() == address and not filled_with(memory[size:], OUTPUT_GUARD_BYTE).all():
        tested.blame(trial)
        raise results.stray_write(trial, "after", own=True)


def _blocks_freed() -> int:
    return int(torch.cuda.memory_stats().get("allocation.all.freed", 0))


def _call_behind(
    tested: KernelUnderTest, trial: Trial, stream: Any, *, late_input: bool
) -> tuple[Tensor, Tensor]:
    """On `stream`, while the default one is busy. The output as it returned, and as it ended."""
    for factor in _LONGER_DELAYS:
        outputs, in_time = _try_behind(tested, trial, stream, late_input, factor)
        if in_time or not same_bits(*outputs):
            break
    return outputs


def _try_behind(
    tested: KernelUnderTest, trial: Trial, stream: Any, late_input: bool, factor: int
) -> tuple[tuple[Tensor, Tensor], bool]:
    """Also whether the default stream was still busy once all was queued."""
    placed = tested.stage(trial)
    arguments, out = tested.prepare(trial, placed)
    first = arguments[0] if late_input and isinstance(arguments[0], Tensor) else None
    # Wider integers may be indices or addresses, for which zero is not harmless.
    holds_values = first is not None and (first.is_floating_point() or first.element_size() == 1)
    if first is not None and holds_values and 0 not in first.stride():
        values = first.clone()
        fill(first, 0)
    else:
        first = None
    tested.synchronise()
    torch.cuda._sleep(_STREAM_DELAY_CYCLES * factor)
    awake = torch.cuda.default_stream().record_event()
    if first is not None:
        first.copy_(values)
    with torch.cuda.stream(stream), tested.calling(trial):
        result = tested.kernel.run(arguments, out and out.tensor)
        live = tested.outputs(result, placed, trial)[0].detach()
        at_return = live.clone()
        in_time = not awake.query()
        tested.synchronise()
    seen = at_return.clone(), live.clone()
    # Or the next kernel's output could find these values waiting in the same memory.
    fill(at_return, NAN_BYTE)
    if not (tested.spec.reuses_output or tested.seen.kept.holds(live)):  # the kernel's own buffer
        fill(live, NAN_BYTE)
    tested.synchronise()
    return seen, in_time


@functools.cache
def _other_stream() -> Any:
    return torch.cuda.Stream()


@contextlib.contextmanager
def _other_streams_delayed() -> Iterator[None]:
    """Each stream that a kernel switches to in Python starts late, the first time."""
    usual, seen = torch.cuda.set_stream, [torch.cuda.default_stream()]

    def set_stream(stream: Any) -> None:
        usual(stream)
        if stream not in seen and not torch.cuda.is_current_stream_capturing():
            seen.append(stream)
            torch.cuda._sleep(_OTHER_STREAMS_DELAY_CYCLES)

    with mock.patch.object(torch.cuda, "set_stream", set_stream):
        yield


@contextlib.contextmanager
def _new_threads_delayed() -> Iterator[None]:
    def delay(*_: object) -> None:
        sys.setprofile(None)
        time.sleep(_THREAD_DELAY_SECONDS)

    earlier = threading.getprofile()
    threading.setprofile(delay)
    try:
        yield
    finally:
        threading.setprofile(earlier)
