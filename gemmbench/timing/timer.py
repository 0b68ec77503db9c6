"""Timing a case in turn with its control, until the ratio is steady."""

import gc
import os
import statistics
import sys
import tempfile
import time
from unittest import mock

import torch
from torch import Tensor

from gemmbench.formats.numbers import FP8
from gemmbench.formats.operands import cast, exact_operands, matrices
from gemmbench.judge import phases
from gemmbench.judge.under_test import KernelUnderTest, Trial
from gemmbench.model.measurement import Measurement
from gemmbench.model.statistics import median_estimate, ratio_estimate
from gemmbench.support.errors import Unsupported
from gemmbench.timing.controls import control_for
from gemmbench.timing.samplers import GpuSampler, Sampler

_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 60
_STEADY = {"cuda": 0.01, "cpu": 0.03}  # the width of the ratio's interval
_SECONDS = {"cuda": 0.1, "cpu": 0.3}  # spent on an unsteady case, at an effort of 1
_SLOW_KERNEL_FACTOR = 3  # past this many times those seconds, even the fewest rounds are cut short
_LAUNCHES_TIMED = 15


def time_case(
    subject: KernelUnderTest, trial: Trial, into: Measurement, *, torch_varies: bool, effort: int
) -> None:
    own = checked_sampler(subject, trial, wrong=into.wrong)
    control = _control_sampler(subject, trial, torch_varies)
    into.samples, into.control_samples = _alternate(own, control, effort)
    into.timer, into.launches, into.bytes_moved = own.label, own.launches, own.bytes_moved
    into.control = control.subject.spec.name if control else ""
    if own.label == "graph" and subject.spec.may_use("triton"):
        into.launch_seconds = _launch_seconds(own)


def checked_sampler(
    subject: KernelUnderTest,
    trial: Trial,
    *,
    wrong: bool = False,
    like: int = 0,
    graph: bool = True,
) -> Sampler:
    """One that uses a graph only if replaying it does the kernel's work."""
    sampler = _sampler(subject, trial, like)
    wrong = wrong or bool(subject.spec.expected_wrong)

    def written(out: Tensor) -> bool:
        return not bool(out.isnan().all()) if wrong else trial.expected.holds(out)

    if (
        isinstance(sampler, GpuSampler)
        and sampler.label == "graph"
        and not (graph and sampler.replay_holds(written))
    ):
        sampler.use_events()
    return sampler


def cold_compile_seconds(subject: KernelUnderTest, trial: Trial) -> float | None:
    """How much longer a call takes when Triton has nothing cached, in memory or on disk."""
    if "triton" not in sys.modules:
        return None
    jit_function = sys.modules["triton"].JITFunction
    gc.unfreeze()
    everything = gc.get_objects()
    gc.freeze()
    for function in everything:
        if issubclass(type(function), jit_function):
            getattr(function, "device_caches", getattr(function, "cache", {})).clear()
    placed, seconds = subject.stage(trial), []
    with tempfile.TemporaryDirectory() as empty:
        with mock.patch.dict(os.environ, TRITON_CACHE_DIR=empty):
            for _ in range(2):
                began = time.perf_counter()
                subject.run(trial, placed)
                seconds.append(time.perf_counter() - began)
        return round(seconds[0] - seconds[1], 3) if os.listdir(empty) else None  # noqa: PTH208


def _sampler(subject: KernelUnderTest, trial: Trial, like: int = 0) -> Sampler:
    sampler = (GpuSampler if subject.device == "cuda" else Sampler)(subject, trial)
    sampler.calibrate(like)
    return sampler


def _control_sampler(subject: KernelUnderTest, trial: Trial, torch_varies: bool) -> Sampler | None:
    """The control, on the same values: a GPU's speed depends on the bits that it multiplies."""
    spec, shape = subject.spec, trial.shape
    kernel = control_for(spec, shape, subject.device, torch_varies=torch_varies)

    def operands() -> tuple[Tensor, ...]:
        if subject.kernel.inputs:
            draws = subject.draws("control")
            a, b = draws.normal(shape.m, shape.k), draws.normal(shape.k, shape.n)
        elif spec.weights or (spec.scaling and kernel.spec.dtype != FP8):
            a, b = matrices(spec, trial.operands)
        else:
            a, b = trial.operands[:2]
        if kernel.spec.scaling:
            one = torch.ones((), device=subject.device)
            return cast(a, FP8), cast(b, FP8), one, one
        return exact_operands(kernel.spec, a, b)

    output = torch.empty(shape.m, shape.n, device="meta")
    same = Trial(shape, operands(), trial.expected._replace(value=output), about="its control")
    try:
        return _sampler(KernelUnderTest(kernel, subject.device), same)
    except Unsupported:
        return None


def _alternate(
    own: Sampler, control: Sampler | None, effort: int
) -> tuple[list[float], list[float]]:
    """Rounds of A B B A and B A A B, in which a drift of the clock falls on both alike."""
    device = own.subject.device
    pair = [own, control] if control else [own]
    samples: list[float] = []
    controls: list[float] = []
    began = time.monotonic()
    while len(samples) < _MOST_ROUNDS * effort:
        order = [*pair, *reversed(pair)]
        with own.calling(len(order)):
            pending = [(sampler, sampler.start()) for sampler in order]
            seconds = [(sampler, finish()) for sampler, finish in pending]
        for sampler in pair:
            # The faster of its two, since an interruption only ever adds time.
            fastest = min(value for whose, value in seconds if whose is sampler)
            (samples if sampler is own else controls).append(float(f"{fastest:.5g}"))
        pair.reverse()
        spent = (time.monotonic() - began) / (_SECONDS[device] * effort)
        if len(samples) >= _FEWEST_ROUNDS * effort:
            estimate = ratio_estimate(samples, controls) if control else median_estimate(samples)
            if spent > 1 or estimate.spread < _STEADY[device]:
                break
        elif spent > _SLOW_KERNEL_FACTOR * (1 if device == "cpu" else 10):
            break
    return samples, controls


def _launch_seconds(sampler: Sampler) -> float:
    """The host's time in one call, which a graph hides."""
    seconds = []
    with phases.calling("having its launch timed", calls=_LAUNCHES_TIMED):
        for _ in range(_LAUNCHES_TIMED):
            began = time.perf_counter()
            sampler.call()
            seconds.append(time.perf_counter() - began)
        sampler.subject.synchronise()
    return float(f"{statistics.median(seconds):.4g}")
