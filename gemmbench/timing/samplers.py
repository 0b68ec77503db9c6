"""Three ways to take one time sample: a CUDA graph, CUDA events, and the host's clock."""

import contextlib
import functools
import math
import time
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gemmbench.formats.base.probes import Operands
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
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


class ArgumentSet(NamedTuple):
    """One copy of a trial's operands. Calls rotate over several, so that none is still cached."""

    placed: Operands
    arguments: tuple[Any, ...]
    out: Tensor | None


class Sampler:
    """Times with the host's clock. `start` begins a sample, and what it returns finishes it."""

    label = "clock"

    def __init__(self, tested: KernelUnderTest, trial: Trial) -> None:
        self.tested, self.trial = tested, trial
        self.launches: list[dict[str, Any]] = []
        self.warnings: list[str] = []
        self.calls, self._seconds = 1, 0.0
        self.sets: list[ArgumentSet] = []
        self.results: list[Any] = []  # of each set's last call
        self._rotate_over(1)
        tensors = [item for item in self.sets[0].arguments if isinstance(item, Tensor)]
        passes = 2 if "out" in trial.operands else 1  # it reads its output too
        self.bytes_moved = tested.operation.bytes_read(tensors, trial.shape)
        self.bytes_moved += passes * math.prod(trial.expected.shape) * tested.operation.output.size
        if tested.device == "cuda":
            cover = math.ceil(_L2_COVER * _l2_bytes() / self.bytes_moved)
            self._rotate_over(min(cover, _MOST_SETS))

    def calibrate(self, like: int = 0) -> None:
        """Sets how many calls make a sample: enough to leave L2 behind, and to last long enough.

        A count near `like` becomes `like`, so that two samplers spread their overhead alike.
        """
        device, sets = self.tested.device, len(self.sets)
        with self.calling():
            self._seconds = max(self.start()(), 1e-9)
        turns = math.ceil(_SAMPLE_SECONDS[device] / self._seconds / sets)
        self.calls = sets * max(1, min(turns, _MOST_CALLS[device] // sets))
        if like / 2 <= self.calls <= like * 2:
            self.calls = like
        if device == "cuda":
            self._rotate_over(min(self.calls, _PLACES, _PLACES_BYTES // self.bytes_moved))

    @property
    def last(self) -> int:
        """The set on which a sample ends."""
        return (self.calls - 1) % len(self.sets)

    def calling(self, samples: int = 1) -> contextlib.AbstractContextManager[None]:
        # Many quick calls share one timeout, or a hang among them would last for hours.
        timeouts = min(self.calls, 1 + int(self.calls * self._seconds / _QUICK_SECONDS))
        return self.tested.calling(self.trial, samples * timeouts, "being timed")

    def start(self) -> Callable[[], float]:
        began = time.perf_counter()
        self._run()
        seconds = (time.perf_counter() - began) / self.calls
        return lambda: seconds

    def call(self, index: int = 0) -> None:
        index %= len(self.sets)
        _, arguments, out = self.sets[index]
        # Holding each result keeps outputs rotating too.
        self.results[index] = self.tested.kernel.run(arguments, out)

    def new_set(self, trial: Trial) -> ArgumentSet:
        placed = self.tested.stage(trial, None)
        arguments, out = self.tested.prepare(trial, placed)
        return ArgumentSet(placed, arguments, out and out.tensor)

    def _run(self) -> None:
        for index in range(self.calls):
            self.call(index)

    def _rotate_over(self, count: int) -> None:
        while len(self.sets) < count:
            self.sets.append(self.new_set(self.trial))
            self.results.append(None)


class GpuSampler(Sampler):
    """Times plain calls with events, or a CUDA graph once `capture` has made one."""

    label = "events"
    launches_in_detail = False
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

    def capture(self, like: int = 0) -> None:
        """In place of `calibrate`. It keeps to events if the kernel cannot be captured."""
        if failed_captures or not self._capture():
            self.calibrate(like)
            return
        with self.calling():
            self._graph.replay()
        self.calibrate(like)
        if (
            self.tested.adds_to_its_output
        ):  # a replay can be judged only if it adds to each set once
            self.calls = len(self.sets)
        if self.calls == 1 or self._capture():
            with self.calling():
                self._graph.replay()  # the first replay uploads the graph
            self.label = "graph"

    def use_events(self) -> None:
        self.label, self._graph, self.launches = "events", None, []

    def _capture(self) -> bool:
        graph, stream, first = torch.cuda.CUDAGraph(), _capture_stream(), self.launches
        self.tested.synchronise()
        with torch.cuda.stream(stream), self.calling(2), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of an empty graph, which the timer finds
            # Libraries set up their workspace for a stream, or for a tensor, on first use.
            for index in range(min(self.calls, len(self.sets))):
                self.call(index)
            stream.synchronize()
            graph.capture_begin()
            try:
                self.call()
                self.launches = captured_so_far(stream.cuda_stream, self.launches_in_detail)
                for index in range(1, self.calls):
                    self.call(index)
                every = captured_so_far(stream.cuda_stream, self.launches_in_detail)
                graph.capture_end()
            except Exception as error:
                with contextlib.suppress(Exception):
                    graph.capture_end()
                failed_captures.append(graph)
                self.use_events()
                if "unjoined" in str(error):  # CUDA's own word, however short that work is
                    raise Fault(
                        "stream",
                        f"It leaves work running on another stream, {self.trial.note}, which shows "
                        "when it is captured. Make the current stream wait for it.",
                    ) from None
                return False
        self._graph = graph
        self._require_same_launches(first or self.launches, every)
        return True

    def _require_same_launches(
        self, first: list[dict[str, Any]], every: list[dict[str, Any]]
    ) -> None:
        due, seen = Counter(k["name"] for k in first), Counter(k["name"] for k in every)
        for name, count in due.items():
            if seen[name] < count * self.calls:
                raise Fault(
                    "launches",
                    f"It does not launch the same kernels on every call, {self.trial.note}: "
                    f"{self.calls} timed calls launch {name} {seen[name]} times, where its first "
                    f"call gives {count * self.calls}. So what is timed is not what was judged.",
                )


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
