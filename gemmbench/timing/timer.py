"""Timing a case in turn with its control, until the ratio is steady."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch

from gemmbench.judge.budget import Expected
from gemmbench.judge.probes.completion import ignores_the_current_stream
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.kernels.kernel import Kernel
from gemmbench.model.faults import Fault, KernelRaised, Undecided
from gemmbench.model.measurement import Measurement
from gemmbench.model.statistics import median_estimate, ratio_estimate
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.errors import Unsupported
from gemmbench.timing import timed_outputs
from gemmbench.timing.controls import controls_for
from gemmbench.timing.peaks import fastest_flops_per_second
from gemmbench.timing.rounds import Samples, before_the_clock_fell, in_turns
from gemmbench.timing.samplers import GpuSampler, Sampler

_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 60
_STEADY = {"cuda": 0.01, "cpu": 0.03}  # the width of the ratio's interval
_SECONDS = {"cuda": 0.1, "cpu": 0.3}  # spent on an unsteady case, at an effort of 1
# Past this many times those seconds, even the fewest rounds are cut short.
_SLOW_KERNEL_FACTOR = {"cuda": 30, "cpu": 3}
_LAUNCHES_TIMED = 15
_SPARSITY_GAIN = 2  # of 2:4 sparse tensor cores, which a kernel's own inputs may suit
_DEFAULT_STREAM = (
    "It launches on the default stream whichever stream is current, so it was judged and timed "
    "there, without a CUDA graph. On any other stream it races with its caller: launch on "
    "torch.cuda.current_stream()."
)


def time_case(
    tested: KernelUnderTest, trial: Trial, into: Measurement, *, torch_varies: bool, effort: int
) -> None:
    """Raises Fault if the calls that were timed turn out wrong."""
    wrong = into.wrong or bool(tested.spec.expected_wrong)
    own = sampler_for(tested, trial, wrong=wrong)
    into.timer, into.launches, into.bytes_moved = own.label, own.launches, own.bytes_moved
    into.warnings += own.warnings
    control = None if trial.tiled else control_sampler(tested, trial, torch_varies, into.warnings)
    if control:
        into.control = control.tested.spec.name
        is_users = control.tested.kernel.function is tested.kernel.control
        into.control_is_peer = is_users or not tested.operation.opaque
    into.samples, into.control_samples = _alternate([own, control] if control else [own], effort)
    require_possible_rate(tested, trial, statistics.median(into.samples))
    if not wrong:
        timed_outputs.require_right(own)
    if own.label == "graph" and tested.spec.may_use("triton") and not trial.tiled:
        into.launch_seconds = _launch_seconds(own)


def sampler_for(
    tested: KernelUnderTest, trial: Trial, *, wrong: bool = False, like: int = 0, graph: bool = True
) -> Sampler:
    """One that uses a graph only if replaying it does the kernel's work."""
    if tested.device != "cuda" or trial.tiled:  # a graph would hold one more huge output
        return _plain_sampler(tested, trial, like)
    if ignores_the_current_stream(tested, trial, wrong=wrong):
        sampler = _plain_sampler(tested, trial, like)
        sampler.warnings.append(_DEFAULT_STREAM)
        return sampler
    sampler = GpuSampler(tested, trial)
    sampler.capture(like)
    if sampler.label == "graph" and not (
        graph and timed_outputs.graph_does_the_work(sampler, wrong=wrong)
    ):
        sampler.use_events()
    return sampler


def require_possible_rate(tested: KernelUnderTest, trial: Trial, seconds: float) -> None:
    if tested.device != "cuda" or (gpu := find_gpu()) is None:
        return
    rate, peak = tested.operation.flops(trial.shape) / seconds, fastest_flops_per_second(gpu)
    if rate > peak * (1 if tested.operation.uses_format else _SPARSITY_GAIN):
        count = ", or its flops= counts too many" if tested.operation.opaque else ""
        raise Fault(
            "rate",
            f"Its time {trial.note} means {rate / 1e12:,.0f} TFLOP/s, and this GPU's fastest "
            f"tensor cores peak at {peak / 1e12:,.0f}. The timed calls skip work, or leave it "
            f"where the timer cannot see it{count}.",
        )


def _plain_sampler(tested: KernelUnderTest, trial: Trial, like: int = 0) -> Sampler:
    sampler = (GpuSampler if tested.device == "cuda" else Sampler)(tested, trial)
    sampler.calibrate(like)
    return sampler


def control_sampler(
    tested: KernelUnderTest, trial: Trial, torch_varies: bool, warnings: list[str]
) -> Sampler | None:
    def sampler(kernel: Kernel, same: Trial) -> Sampler:
        control = KernelUnderTest(kernel, tested.device)
        if tested.device != "cuda":
            return _plain_sampler(control, same)
        made = GpuSampler(control, same)
        made.capture()
        return made

    # Where torch varies, a control that a user wrote with it would vary too.
    if (function := tested.kernel.control) and not torch_varies:
        spec = replace(tested.spec, name=getattr(function, "__name__", "its own"))
        try:
            return sampler(Kernel(spec, function, options=tested.kernel.options), trial)
        except KernelRaised as raised:
            said = f"Its control raised {raised.__cause__!r:.300} {trial.note}."
            raise Undecided("reference", said) from raised.__cause__
    for kernel in controls_for(tested.spec, tested.device, torch_varies=torch_varies):
        if kernel.spec.why_not(trial.shape, tested.device):
            continue
        try:
            return sampler(kernel, _control_trial(tested, trial, kernel))
        except Unsupported:
            continue
        except (KernelRaised, torch.cuda.OutOfMemoryError) as raised:  # no fault of the kernel's
            tested.synchronise()  # which raises if that has left the GPU unusable
            cause = raised.__cause__ or raised
            warnings.append(
                f"The control {kernel.spec.name} was left out: it raised {cause!r:.200}."
            )
    return None


def _control_trial(tested: KernelUnderTest, trial: Trial, control: Kernel) -> Trial:
    """The same values and groups: a GPU's speed depends on the bits that it multiplies."""
    operation, shape = control.operation, trial.shape
    own, stored, (size_a, size_b, size) = tested.format, operation.format, operation.sizes(shape)
    if not tested.operation.uses_format:
        draws = tested.draws("control")
        operands = stored.quantised(draws.normal(*size_a), draws.normal(*size_b))
    elif (own.a, own.b) == (stored.a, stored.b):
        operands = stored.exact(own.a.read(trial.operands["a"]), own.b.read(trial.operands["b"]))
    else:
        operands = stored.quantised(*own.matrices(trial.operands))
    operands = operation.around(operands, shape)
    if "offsets" in operands:
        operands["offsets"] = trial.operands["offsets"]
    output = torch.empty(size, device="meta")
    return Trial(shape, operands, Expected(output, output), "its control")


def take_samples(samplers: Sequence[Sampler], sides: list[int]) -> list[float]:
    """All are queued before the first is waited for, so that the GPU never idles between them."""
    with samplers[0].calling(len(sides)):
        pending = [samplers[side].start() for side in sides]
        return [finish() for finish in pending]


def _alternate(samplers: list[Sampler], effort: int) -> Samples:
    device, take = samplers[0].tested.device, partial(take_samples, samplers)

    def at_one_clock(samples: Samples) -> Samples:
        # A greater effort asks for the speed that the GPU sustains.
        return before_the_clock_fell(samples) if (device, effort) == ("cuda", 1) else samples

    def enough(samples: Samples, seconds: float) -> bool:
        if at_one_clock(samples) != samples:
            return True
        rounds, spent = len(samples[0]), seconds / (_SECONDS[device] * effort)
        if rounds < _FEWEST_ROUNDS * effort:
            return spent > _SLOW_KERNEL_FACTOR[device]
        estimate = ratio_estimate(*samples) if samples[1] else median_estimate(samples[0])
        return spent > 1 or estimate.spread < _STEADY[device] or rounds >= _MOST_ROUNDS * effort

    return at_one_clock(in_turns(range(len(samplers)), take, enough))


def _launch_seconds(sampler: Sampler) -> float:
    """The host's time in one call, which a graph hides."""
    seconds = []
    with sampler.tested.calling(sampler.trial, _LAUNCHES_TIMED, "having its launch timed"):
        for _ in range(_LAUNCHES_TIMED):
            began = time.perf_counter()
            sampler.call()
            seconds.append(time.perf_counter() - began)
        sampler.tested.synchronise()
    return float(f"{statistics.median(seconds):.4g}")
