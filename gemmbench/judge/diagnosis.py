"""Finding out why an output is wrong, by running the trial again with one thing changed.

A cause is named only if such a run bears it out. Otherwise the fault says what was seen.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from gemmbench.formats.base.probes import Evidence, Operands, signed_bias
from gemmbench.judge import edges
from gemmbench.judge.budget import Expected
from gemmbench.judge.locating import locate
from gemmbench.judge.staging import FINITE_BYTE, NAN_BYTE, filled_with, same_bits
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault, Undecided
from gemmbench.model.problem import Shape
from gemmbench.support.errors import Unsupported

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
        return f"{locate(self.wrong)} {self.trial.note}"

    @property
    def example(self) -> str:
        index = tuple(self.wrong.nonzero()[0].tolist())
        seen, due = float(self.out[index]), float(self.trial.expected.value[index])
        return f"element {list(index)} is {seen:.9g}, not {due:.9g}"


Explanation = Callable[[Mismatch], Fault | None]


def verify(tested: KernelUnderTest, trial: Trial, explain: Explanation | None = None) -> Tensor:
    out = tested.run(trial)
    judge(tested, trial, out, explain)
    return out


def judge(
    tested: KernelUnderTest, trial: Trial, out: Tensor, explain: Explanation | None = None
) -> None:
    """Raises the Fault that best explains a wrong output. `explain` knows what the trial is for."""
    wrong = trial.expected.wrong(out)
    if not bool(wrong.any()):
        return
    try:
        raise _diagnosis(tested, Mismatch(trial, out, wrong), explain)
    except Fault as fault:
        # A run with one thing changed may have found a plainer fault, on a trial of its own.
        if not fault.has_trial:
            tested.blame(trial)
        fault.has_trial = True
        raise


def passes(tested: KernelUnderTest, trial: Trial) -> bool:
    try:
        return trial.expected.holds(tested.run(trial))
    except Fault:
        return False


def evidence(
    tested: KernelUnderTest, mismatch: Mismatch, trial_of: Callable[[Operands], Trial]
) -> Evidence:
    """For a format or an operation, which can call the kernel again to test an explanation."""
    expected, unit = mismatch.trial.expected, tested.operation.output.unit

    def wrong_on(operands: Operands) -> Tensor:
        trial = trial_of(operands)
        return trial.expected.wrong(tested.run(trial))

    def output_on(operands: Operands) -> Tensor:
        return tested.run(trial_of(operands)).double()

    def fits(value: Tensor, error: Tensor | float) -> bool:
        # Another value rounds in its own way.
        rounding = value.abs() * unit * (value != expected.value)
        return Expected(value, expected.budget + error + rounding).holds(mismatch.out)

    def shows(product: Tensor) -> bool:
        epilogue = tested.operation.epilogue
        value = epilogue.activated(product)
        return fits(value, epilogue.finished(product, {}).carried(value * 0))

    out, wrong, where, example = mismatch.out, mismatch.wrong, mismatch.where, mismatch.example
    return Evidence(out.double(), wrong, where, example, wrong_on, output_on, fits, shows)


def common_factor(mismatch: Mismatch) -> Fault | None:
    """If every result is the right one times the same number."""
    expected = mismatch.trial.expected
    if mismatch.wrong.sum() < _ENOUGH_TO_SEE_A_FACTOR:
        return None
    out, value = expected.judged(mismatch.out)
    factor = 1 + float(signed_bias(out - value, value))
    if not (factor and math.isfinite(factor)):
        return None
    if not Expected(expected.value * factor, expected.budget * abs(factor)).holds(mismatch.out):
        return None
    return Fault(
        "wrong-values",
        f"Every result is {factor:.7g} times the right one, {mismatch.trial.note}. Look for an "
        "alpha or a scale that is wrong, missing or applied twice.",
    )


def _diagnosis(tested: KernelUnderTest, mismatch: Mismatch, explain: Explanation | None) -> Fault:
    def works(shape: Shape) -> bool:
        return passes(tested, tested.plain_trial(tested.fitted(shape)))

    trial, opaque = mismatch.trial, tested.operation.opaque
    tested.require_settled(trial)
    if doubt := tested.operation.doubt(trial.operands, trial.shape):
        raise Undecided("reference", doubt)
    fault = _memory_fault(tested, mismatch)
    if fault and fault.kind == "race":
        return fault
    fault = fault or _operation_fault(tested, mismatch) or _operand_fault(tested, mismatch)
    edge = edges.arrangement(tested.operation, trial.shape, works)
    # A budget grows with K, so a small error that fits at a larger size says nothing of edges.
    if edge is None and (not opaque or _is_gross(mismatch)):
        edge = edges.ragged_edge(tested.operation, trial.shape, works)
    if edge is None:
        return (
            fault or (explain and explain(mismatch)) or common_factor(mismatch) or _seen(mismatch)
        )
    if tested.layouts and explain:  # the same edge was right in the usual layout
        fault = fault or explain(mismatch)
    if fault:
        return Fault(fault.kind, f"{fault} It happens when {edge.when}.")
    indexing = not opaque or _plain_product_passes(tested, trial.shape) is False
    advice = " Check the masks of the last tile, or declare align=." * (indexing and edge.is_a_tail)
    return Fault(edge.kind, f"It is wrong in {mismatch.where}, when {edge.when}.{advice}")


def _memory_fault(tested: KernelUnderTest, mismatch: Mismatch) -> Fault | None:
    """A race, an unwritten output or a stray read: each depends on something besides the inputs."""
    trial = mismatch.trial

    def again(poison: int = NAN_BYTE, guard: int = NAN_BYTE) -> Tensor:
        return tested.run(trial, tested.stage(trial, guard), poison)

    first, *others = (again() for _ in range(_RERUNS))
    wrong = trial.expected.wrong(first)
    if tested.spec.deterministic:
        steady = all(same_bits(first, other) for other in others)
    else:
        steady = not any(map(trial.expected.holds, others))
    if not (steady and bool(wrong.any())):
        tested.require_settled(trial)
        return _unsteady(tested, mismatch, right_since=steady)
    finite = again(poison=FINITE_BYTE)
    if bool((untouched := filled_with(finite, FINITE_BYTE) & wrong).any()):
        return Fault(
            "unwritten",
            f"Its output is unwritten in {locate(untouched)} {trial.note}, or is added to what "
            "was there. Check the grid and the masks.",
        )
    moved = tested.spec.deterministic and not same_bits(first, finite)
    if moved or bool((first.isnan() & ~finite.isnan()).any()):
        return Fault(
            "unwritten",
            f"It reads memory that it never wrote, which spoils {mismatch.where}. "
            "Start sums from zero, not from what the output or a workspace held.",
        )
    # Around integers, the guard is no NaN, and shows only by changing the output.
    unguarded = again(guard=0)
    moved = tested.spec.deterministic and not same_bits(first, unguarded)
    if moved or bool((first.isnan() & ~unguarded.isnan()).any()):
        kind, advice = "out-of-bounds", "Mask the loads of partial tiles, in both operands."
        if tested.layouts:
            kind, advice = "layout", "Use their strides and offsets, or declare contiguous=True."
        return Fault(kind, f"It reads outside its inputs, which spoils {mismatch.where}. {advice}")
    return None


def _unsteady(tested: KernelUnderTest, mismatch: Mismatch, *, right_since: bool) -> Fault:
    if right_since:
        return Fault(
            "race",
            f"It was wrong once, in {mismatch.where}, and then right {_RERUNS} times on the same "
            "inputs. If that was a shape's first call, look at autotuning and reset_to_zero. "
            "Otherwise look for a race.",
        )
    # What a kernel allocates outside Python cannot be filled, and so differs from call to call.
    filled = tested.seen.output_was_filled
    advice = RACE_ADVICE if filled else "It has a race, or leaves part of its output unwritten."
    return Fault(
        "race" if filled else "unsteady",
        f"It is wrong in {mismatch.where}, and differs between calls on the same inputs. {advice}",
    )


def _operation_fault(tested: KernelUnderTest, mismatch: Mismatch) -> Fault | None:
    trial, operation = mismatch.trial, tested.operation
    if operation.opaque or not (operation.declared or operation.leading_axis):
        return None
    # Some probes are stricter than a trial that is made again, and would then seem cured.
    if tested.remade(trial, trial.operands).expected.holds(mismatch.out):
        return None
    seen = evidence(tested, mismatch, lambda operands: tested.remade(trial, operands))
    return operation.explain(seen, trial.operands, trial.shape)


def _operand_fault(tested: KernelUnderTest, mismatch: Mismatch) -> Fault | None:
    """If it is right once the operands beside A and B are neutral: which of them it mishandles."""
    trial = mismatch.trial
    neutral = tested.operation.neutral(trial.operands, trial.shape)

    def cures(names: list[str]) -> bool:
        operands = trial.operands | {name: neutral[name] for name in names}
        return passes(tested, tested.remade(trial, operands))

    # An exact trial has them neutral already, so its fault lies elsewhere.
    if all(same_bits(neutral[n], trial.operands[n]) for n in neutral) or not cures(list(neutral)):
        return None
    culprits = [name for name in neutral if cures([name])][:1] or list(neutral)
    names = " and ".join(tested.name_of(name, trial.operands) for name in culprits)
    values = " and ".join(f"{float(neutral[name].flatten()[0]):g}" for name in culprits)
    noun, verb = ("inputs", "those are") if culprits[1:] else ("input", "that input is")
    return Fault(
        "operand",
        f"It mishandles its {noun} {names}: it is outside its error budget in {mismatch.where} "
        f"({mismatch.example}), and right when {verb} all {values}. Look for where it is "
        "left out, narrowed, or applied out of order.",
    )


def _plain_product_passes(tested: KernelUnderTest, shape: Shape) -> bool | None:
    """None if the operation cannot show it."""
    try:
        return passes(tested, tested.product_trial(shape, *tested.small_integers(shape)))
    except Unsupported:
        return None


def _is_gross(mismatch: Mismatch) -> bool:
    out, value = mismatch.trial.expected.judged(mismatch.out)
    return not (
        out.numel() and (out - value).abs().max() < _GROSS_ERROR * value.square().mean().sqrt()
    )


def _seen(mismatch: Mismatch) -> Fault:
    zero = " They are left at zero." if not bool(mismatch.out[mismatch.wrong].any()) else ""
    return Fault(
        "wrong-values",
        f"It is wrong in {mismatch.where}: {mismatch.example}.{zero} "
        "Rounding cannot explain that, and calling it again does not cure it.",
    )
