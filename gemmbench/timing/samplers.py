"""Three ways to take one time sample: a CUDA graph, CUDA events, and the host's clock."""

import contextlib
import functools
import math
import time
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from gemmbench.judge import phases
from gemmbench.judge.staging import NAN_BYTE, fill_memory, tensors_of
from gemmbench.judge.under_test import KernelUnderTest, Trial
from gemmbench.stacks.machine import find_gpu
from gemmbench.timing.launches import captured_so_far

_L2_COVER = 2  # inputs rotate over this many times the L2
_MOST_SETS = 128
# Where operands lie moves a memory-bound kernel by a few percent, so a sample visits several.
_PLACES, _PLACES_BYTES = 8, 2**30
_QUICK_SECONDS = 0.1
# Long enough that starting a graph, or reading the clock, is under 1% of a sample.
_SAMPLE_SECONDS = {"cuda": 4e-4, "cpu": 2e-3}
_MOST_CALLS = {"cuda": 128, "cpu": 2000}

# torch's allocator can go on pointing at a graph whose capture failed, so these are never freed,
# and the worker is replaced when its kernel is done.
failed_captures: list[Any] = []


class Sampler:
    """Times with the host's clock. `start` begins a sample, and what it returns finishes it."""

    label = "clock"

    def __init__(self, subject: KernelUnderTest, trial: Trial) -> None:
        self.subject, self._trial = subject, trial
        self.launches: list[dict[str, Any]] = []
        self.calls, self._seconds = 1, 0.0
        self._sets: list[tuple[tuple[Any, ...], Tensor | None]] = []
        self._results: list[Any] = []
        self._rotate_over(1)
        tensors = [item for item in self._sets[0][0] if isinstance(item, Tensor)]
        self.bytes_moved = sum(tensor.numel() * tensor.element_size() for tensor in tensors)
        self.bytes_moved += trial.expected.value.numel() * subject.output_size
        if subject.device == "cuda":
            cover = math.ceil(_L2_COVER * _l2_bytes() / self.bytes_moved)
            self._rotate_over(min(cover, _MOST_SETS))

    def calibrate(self, like: int = 0) -> None:
        """Sets how many calls make a sample: enough to leave L2 behind, and to last long enough.

        A count near `like` becomes `like`, so that two samplers spread their overhead alike.
        """
        device, sets = self.subject.device, len(self._sets)
        with self.calling():
            self._seconds = max(self.start()(), 1e-9)
        turns = math.ceil(_SAMPLE_SECONDS[device] / self._seconds / sets)
        self.calls = sets * max(1, min(turns, _MOST_CALLS[device] // sets))
        if like / 2 <= self.calls <= like * 2:
            self.calls = like
        if device == "cuda":
            self._rotate_over(min(self.calls, _PLACES, _PLACES_BYTES // self.bytes_moved))

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self._sets[0][0]

    def calling(self, samples: int = 1) -> contextlib.AbstractContextManager[None]:
        # Many quick calls share one timeout, or a hang among them would last for hours.
        timeouts = min(self.calls, 1 + int(self.calls * self._seconds / _QUICK_SECONDS))
        return phases.calling(f"being timed {self._trial.note}", calls=samples * timeouts)

    def start(self) -> Callable[[], float]:
        began = time.perf_counter()
        self._run()
        seconds = (time.perf_counter() - began) / self.calls
        return lambda: seconds

    def call(self, index: int = 0) -> None:
        index %= len(self._sets)
        # Holding each result keeps outputs rotating too.
        self._results[index] = self.subject.kernel.run(*self._sets[index])

    def _run(self) -> None:
        for index in range(self.calls):
            self.call(index)

    def _rotate_over(self, count: int) -> None:
        while len(self._sets) < count:
            self._sets.append(self._new_set())
            self._results.append(None)

    def _new_set(self) -> tuple[tuple[Any, ...], Tensor | None]:
        subject, trial = self.subject, self._trial
        operands = tensors_of(subject.stage(trial, None))
        with self.calling():
            arguments = subject.kernel.prepared(operands)
        return arguments, subject.output(trial, None).tensor if subject.kernel.takes_out else None


class GpuSampler(Sampler):
    """Times a CUDA graph if the kernel can be captured, and otherwise plain calls, with events."""

    label = "events"
    _graph: Any = None

    def start(self) -> Callable[[], float]:
        # This empties L2, and keeps the GPU busy while the host queues what follows.
        _l2_filler().sum()
        began, ended = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        began.record()
        if self._graph is None:
            self._run()
        else:
            self._graph.replay()
        ended.record()
        calls = self.calls

        def finish() -> float:
            ended.synchronize()
            return max(float(began.elapsed_time(ended)) / 1e3 / calls, 1e-12)

        return finish

    def calibrate(self, like: int = 0) -> None:
        if failed_captures or not self._capture():
            super().calibrate(like)
            return
        with self.calling():
            self._graph.replay()
        super().calibrate(like)
        if self.calls > 1:
            self._capture()
        with self.calling():
            self._graph.replay()  # the first replay uploads the graph
        self.label = "graph"

    def replay_holds(self, check: Callable[[Tensor], bool]) -> bool:
        """Whether the graph does the work: what ran on the host, or another stream, is lost."""
        result = self._results[0]
        fill_memory(result, NAN_BYTE)
        with self.calling():
            self.start()()
        return check(result)

    def use_events(self) -> None:
        self.label, self._graph, self.launches = "events", None, []

    def _capture(self) -> bool:
        graph, stream = torch.cuda.CUDAGraph(), _capture_stream()
        self.subject.synchronise()
        with torch.cuda.stream(stream), self.calling(2), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of an empty graph, which replay_holds finds
            self.call()  # libraries set up their workspace for a stream on first use
            stream.synchronize()
            graph.capture_begin()
            try:
                self.call()
                self.launches = captured_so_far(stream.cuda_stream)
                for index in range(1, self.calls):
                    self.call(index)
                graph.capture_end()
            except Exception:
                with contextlib.suppress(Exception):
                    graph.capture_end()
                failed_captures.append(graph)
                self.use_events()
                return False
        self._graph = graph
        return True


@functools.cache
def _capture_stream() -> Any:
    return torch.cuda.Stream()


def _l2_bytes() -> int:
    gpu = find_gpu()
    assert gpu is not None
    return gpu.l2_bytes


@functools.cache
def _l2_filler() -> Tensor:
    return torch.zeros(_L2_COVER * _l2_bytes() // 4, dtype=torch.float32, device="cuda")
