"""Finding out why an output is wrong, by running the trial again with one thing changed."""

import contextlib
import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gemmbench.judge.budget import Expected
from gemmbench.judge.error_figures import signed_bias
from gemmbench.judge.staging import FINITE_BYTE, NAN_BYTE, filling_empty_tensors, raw, same_bits
from gemmbench.judge.under_test import Fault, KernelUnderTest, Trial
from gemmbench.model.problem import Shape
from gemmbench.support.errors import Unsupported

LARGEST_TILE = 256
_RERUNS = 3
_GROSS_ERROR = 0.05  # of a typical element
_ENOUGH_TO_SEE_A_FACTOR = 16
RACE_ADVICE = "Look for a race: a missing barrier, or blocks that write the same place."


class Mismatch(NamedTuple):
    trial: Trial
    out: Tensor
    wrong: Tensor

    @property
    def where(self) -> str:
        return locate(self.wrong)

    @property
    def example(self) -> str:
        index = tuple(self.wrong.nonzero()[0].tolist())
        seen, due = float(self.out[index]), float(self.trial.expected.value[index])
        return f"element {list(index)} is {seen:.9g}, not {due:.9g}"


Explanation = Callable[[Mismatch], Fault | None]


def verify(subject: KernelUnderTest, trial: Trial, explain: Explanation | None = None) -> Tensor:
    out = subject.run(trial)
    judge(subject, trial, out, explain)
    return out


def judge(
    subject: KernelUnderTest, trial: Trial, out: Tensor, explain: Explanation | None = None
) -> None:
    """Raises the Fault that best explains a wrong output. `explain` knows what the trial is for."""
    wrong = trial.expected.wrong(out)
    if not bool(wrong.any()):
        return
    subject.blame(trial)
    mismatch = Mismatch(trial, out, wrong)
    fault = _memory_fault(subject, mismatch)
    if fault and fault.kind == "race":
        raise fault
    # A budget grows with K, so a small error that fits at a larger size says nothing of edges.
    gross = not subject.spec.own_reference or _is_gross(mismatch)
    if gross and (edge := _ragged_edge(subject, trial.shape)):
        if subject.layouts and explain:  # the same edge was right in the usual layout
            fault = fault or explain(mismatch)
        if fault:
            raise Fault(fault.kind, f"{fault} It happens when {edge}.")
        raise Fault(
            "edge",
            f"It is wrong in {mismatch.where} {trial.note}, when {edge}. "
            "Check the masks of the last tile, or declare align=.",
        )
    raise (
        fault or (explain and explain(mismatch)) or common_factor(mismatch) or _misplaced(mismatch)
    )


def passes(subject: KernelUnderTest, trial: Trial) -> bool:
    try:
        return trial.expected.holds(subject.run(trial))
    except Fault:
        return False


def common_factor(mismatch: Mismatch) -> Fault | None:
    """If every result is the right one times the same number."""
    trial, (value, budget, *_) = mismatch.trial, mismatch.trial.expected
    if mismatch.wrong.sum() < _ENOUGH_TO_SEE_A_FACTOR:
        return None
    factor = 1 + float(signed_bias(mismatch.out - value, value))
    if not (factor and math.isfinite(factor)):
        return None
    if not Expected(value * factor, budget * abs(factor)).holds(mismatch.out):
        return None
    return Fault(
        "wrong-values",
        f"Every result is {factor:.7g} times the right one, {trial.note}. Look for an alpha or a "
        "scale that is wrong, missing or applied twice.",
    )


def locate(wrong: Tensor) -> str:
    """Where the wrong elements are, in words."""
    count, total = int(wrong.sum()), wrong.numel()
    if count == total:
        return "every element"
    share = (
        f"{count} of {total} elements"
        if count < total / 100
        else f"{count / total:.1%} of elements"
    )
    if wrong.dim() != 2:
        return share
    spans = [_span("row", wrong.any(1)), _span("column", wrong.any(0))]
    named = " and ".join(filter(None, spans))
    return f"only {named} ({share})" if named else share


def _span(noun: str, hit: Tensor) -> str:
    indices = hit.nonzero()[:, 0]
    first, last, count = int(indices[0]), int(indices[-1]), len(indices)
    if count == len(hit) or count < (last - first + 1) * 0.75 or last - first + 1 >= 0.9 * len(hit):
        return ""
    if last == len(hit) - 1:
        return f"the last {noun}" if first == last else f"the last {last - first + 1} {noun}s"
    return f"{noun} {first}" if first == last else f"{noun}s {first} to {last}"


def _memory_fault(subject: KernelUnderTest, mismatch: Mismatch) -> Fault | None:
    """A race, an unwritten output or a stray read: each depends on something besides the inputs."""
    trial, where = mismatch.trial, f"{mismatch.where} {mismatch.trial.note}"

    def again(poison: int = NAN_BYTE, guard: int = NAN_BYTE) -> Tensor:
        placed = subject.stage(trial, guard)
        with filling_empty_tensors(poison):
            return subject.run(trial, placed, poison)

    first, *others = (again() for _ in range(_RERUNS))
    wrong = trial.expected.wrong(first)
    if subject.spec.deterministic:
        steady = all(same_bits(first, other) for other in others)
    else:
        steady = not any(map(trial.expected.holds, others))
    if not (steady and bool(wrong.any())):
        once = " If only a shape's first call is wrong, look at autotuning and reset_to_zero."
        return Fault(
            "race",
            f"It is wrong in {where}, and differs between calls with the same inputs. "
            f"{RACE_ADVICE}{once * steady}",
        )
    finite = again(poison=FINITE_BYTE)
    untouched = (
        raw(finite).reshape(-1, 1).view(torch.uint8).eq(FINITE_BYTE).all(1).view(wrong.shape)
    )
    if bool((untouched := untouched & wrong).any()):
        return Fault(
            "unwritten",
            f"Its output is unwritten in {locate(untouched)} {trial.note}, or is added to what "
            "was there. Check the grid and the masks.",
        )
    if bool((first.isnan() & ~finite.isnan()).any()):
        return Fault(
            "unwritten",
            f"It reads memory that it never wrote, which spoils {where}. "
            "Start sums from zero, not from what the output or a workspace held.",
        )
    if bool((first.isnan() & ~again(guard=0).isnan()).any()):
        kind = "layout" if subject.layouts else "out-of-bounds"
        advice = (
            "Use their strides, or declare contiguous=True."
            if subject.layouts
            else "Mask the loads of partial tiles, and start from the tensor's own offset."
        )
        return Fault(kind, f"It reads outside its inputs, which spoils {where}. {advice}")
    return None


def _is_gross(mismatch: Mismatch) -> bool:
    value = mismatch.trial.expected.value
    return not (mismatch.out - value).abs().max() < _GROSS_ERROR * value.square().mean().sqrt()


def _ragged_edge(subject: KernelUnderTest, shape: Shape) -> str | None:
    """If only ragged sizes go wrong: which dimension, and of what it must be a multiple."""

    def works(candidate: Shape) -> bool:
        return passes(subject, subject.plain_trial(subject.fit(*candidate)))

    whole = shape.rounded_up((LARGEST_TILE,) * 3)
    with contextlib.suppress(Unsupported):
        if whole == shape or works(shape) or not works(whole):
            return None
        for axis, size in shape._asdict().items():
            if works(whole._replace(**{axis: size})):
                continue
            for tile in (2**power for power in range(1, LARGEST_TILE.bit_length())):
                # An odd multiple, so that no larger tile divides it too.
                if size % tile and works(whole._replace(**{axis: (-(-size // tile) | 1) * tile})):
                    if size == 1 and works(whole._replace(**{axis: LARGEST_TILE + 1})):
                        return f"{axis.upper()} is 1"
                    return f"{axis.upper()} is not a multiple of {tile}"
        return "several dimensions are ragged at once"
    return None


def _misplaced(mismatch: Mismatch) -> Fault:
    trial, out, wrong = mismatch
    zero = " They are left at zero." if not bool(out[wrong].any()) else ""
    return Fault(
        "wrong-values",
        f"It is wrong in {mismatch.where} {trial.note}: {mismatch.example}.{zero} "
        "Rounding cannot explain that, so check the indexing and which tile each block takes.",
    )
