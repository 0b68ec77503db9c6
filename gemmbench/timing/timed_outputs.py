"""Judging the calls that are timed, which may take another path than a single plain call."""

import contextlib
from collections.abc import Iterator

import numpy
import torch
from torch import Tensor

from gemmbench.judge.diagnosis import Mismatch
from gemmbench.judge.probes.accumulation import sums_trial
from gemmbench.judge.probes.input_bits import selection_trials
from gemmbench.judge.staging import NAN_BYTE, fill, filled_with, raw, tensors_of
from gemmbench.judge.trials import Trial
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Problem
from gemmbench.support.errors import Unsupported
from gemmbench.timing.samplers import ArgumentSet, Sampler

_MOST_RESULTS = 8  # of the rotating sets' outputs, spread evenly
_SAMPLED = 4096  # elements along each side, of an output that is too large to look at whole


def graph_does_the_work(sampler: Sampler, *, wrong: bool) -> bool:
    """Raises Fault if the graph of a kernel that is otherwise right writes nothing."""
    if sampler.tested.adds_to_its_output:
        return bool(sampler.launches)
    result = sampler.results[sampler.last]
    live = result[0] if isinstance(result, tuple | list) else result
    if not isinstance(live, Tensor):  # only `finish` can read it
        return bool(sampler.launches)
    corner = live.detach()[(slice(_SAMPLED),) * live.dim()]
    fill(corner, NAN_BYTE)
    _replay(sampler)
    if not bool(filled_with(corner, NAN_BYTE).all()):
        return True
    if wrong:
        return False
    raise Fault(
        "graph",
        f"Its CUDA graph leaves its output unwritten, {sampler.trial.note}, though it is captured "
        "with no error and a plain call is right. Look for work that is skipped during a capture, "
        "or that goes to the host or to another stream.",
    )


def require_right(sampler: Sampler) -> None:
    """After the last sample. It leaves other values in the sampler's tensors."""
    tested, trial, last = sampler.tested, sampler.trial, sampler.last
    if not tested.adds_to_its_output:
        step = -(-len(sampler.sets) // _MOST_RESULTS)
        _require_timed_output(sampler, last)
        for index in range(0, min(sampler.calls, len(sampler.sets)), step):
            # torch refuses to read an output of its own CUDA graphs once it is overwritten.
            with contextlib.suppress(RuntimeError):
                _require_timed_output(sampler, index)
    for new in () if trial.tiled else _new_trials(sampler):
        fresh = sampler.new_set(new)
        if not _load(sampler.sets[last], fresh):
            return
        _replay(sampler)
        out = _output(sampler, last, new).clone()
        if (wrong := new.expected.wrong(out)).any():
            _explain(sampler, fresh, Mismatch(new, out, wrong))
            return


def _require_timed_output(sampler: Sampler, index: int) -> None:
    trial = sampler.trial
    out = _output(sampler, index, trial)
    if trial.expected.holds(out):
        return
    where = (
        trial.note if trial.tiled else f"in {Mismatch(trial, out, trial.expected.wrong(out)).where}"
    )
    how = "replayed from a CUDA graph" if sampler.label == "graph" else "made one after another"
    raise Fault(
        "timed-output",
        f"Its output is wrong after the timed calls, {where}, and right after a single call. "
        f"Those calls are {how}, with no wait between them. Look for state that one call leaves "
        "for the next, or a path that it takes only then.",
    )


def _new_trials(sampler: Sampler) -> Iterator[Trial]:
    """Random values show what is stale, and exact ones a path of less precision."""
    tested, shape = sampler.tested, sampler.trial.shape
    yield tested.random_trial(Problem(shape), 1)
    with contextlib.suppress(Unsupported):
        yield sums_trial(tested, shape)
    with contextlib.suppress(Unsupported):
        yield from selection_trials(tested, shape)
    if other := tested.operation.regrouped(shape):
        yield tested.random_trial(Problem(other))


def _explain(sampler: Sampler, fresh: ArgumentSet, mismatch: Mismatch) -> None:
    """Raises Fault, unless our copying may be what went wrong."""
    tested, trial, last = sampler.tested, mismatch.trial, sampler.last
    seen = f"in {mismatch.where} ({mismatch.example})"
    if sampler.label == "graph":
        _load(sampler.sets[last], fresh)
        with sampler.calling():
            sampler.call(last)
        if trial.expected.holds(_output(sampler, last, trial)):
            raise Fault(
                "graph",
                f"Its CUDA graph is wrong when replayed on new values, {seen}, and a plain call on "
                "the same tensors is right. Look for a value that is read or cached on the host, "
                "or a path that it takes only while it is captured.",
            )
    # What `prepare` makes may point at other memory, which no copy brings along.
    if tested.kernel.prepare is None or not trial.expected.holds(tested.run(trial)):
        raise Fault(
            "timed-output",
            f"After the timed calls it is wrong on new values in the same tensors, {seen}. Look "
            "for a result that is cached, or a path that it takes once it has been called often.",
        )


def _load(target: ArgumentSet, source: ArgumentSet) -> bool:
    """Copies values into the tensors that were timed. False if an argument cannot take them."""
    olds, news = ((*tensors_of(s.placed), *s.arguments, s.out) for s in (target, source))
    if len(olds) != len(news) or not all(map(_can_take, olds, news)):
        return False
    for old, new in zip(olds, news, strict=True):
        if isinstance(old, numpy.ndarray):
            old[...] = new
        elif isinstance(old, Tensor) and isinstance(new, Tensor) and old is not new:
            # Not through `raw` for floats, so that torch counts a new version of the tensor.
            pair = (old, new) if old.is_floating_point() else (raw(old), raw(new))
            pair[0].detach().copy_(pair[1])
    return True


def _can_take(old: object, new: object) -> bool:
    if type(old) is not type(new):
        return False
    if type(old) is Tensor and isinstance(new, Tensor):
        plain = old.layout == torch.strided and 0 not in old.stride()
        return plain and (old.shape, old.dtype) == (new.shape, new.dtype)
    if isinstance(old, numpy.ndarray) and isinstance(new, numpy.ndarray):
        return old.flags.writeable and old.shape == new.shape
    return old is new or (isinstance(old, int | float | str | torch.dtype) and old == new)


def _replay(sampler: Sampler) -> None:
    with sampler.calling():
        if sampler.label == "graph":
            sampler.start()()
        else:
            sampler.call(sampler.last)
            sampler.tested.synchronise()


def _output(sampler: Sampler, index: int, trial: Trial) -> Tensor:
    outputs = sampler.tested.outputs(sampler.results[index], sampler.sets[index].placed, trial)
    return outputs[0].detach()
