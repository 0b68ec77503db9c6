"""The probe of how many of its inputs' bits a kernel keeps."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from torch import Tensor

from gemmbench import formats
from gemmbench.formats.base.numbers import Number
from gemmbench.formats.base.probes import one_hot
from gemmbench.judge import budget
from gemmbench.judge.diagnosis import Mismatch, common_factor, judge, verify
from gemmbench.judge.locating import locate
from gemmbench.judge.rounding import Rounding, narrowed, rounding_of
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Shape
from gemmbench.ops.base.activations import PAST_ACTIVATIONS

_ENOUGH_TO_COUNT_BITS = 64
_FACTOR_BITS = 3  # the last ones, which multiplying by a factor and dividing again may change
_BITS_TO_SPARE = 16
_FEWEST_BITS = 2  # with fewer left and no rounding to name, the value was lost, not narrowed


class Bits(NamedTuple):
    seen: Rounding | None  # of the poorer operand, if there were enough values to count them
    judge: Callable[[], None]  # raises the Fault, if they fall short of the claim


class _Side(NamedTuple):
    name: str
    trial: Trial
    out: Tensor
    seen: Rounding
    short: bool


def probe_input_bits(tested: KernelUnderTest, shape: Shape) -> None:
    input_bits(tested, shape).judge()


def selection_trials(tested: KernelUnderTest, shape: Shape) -> Iterator[Trial]:
    """One operand times a matrix that only selects, so that the output shows it as it was used."""
    for name in tested.format.free_operands:
        yield tested.reuse(shape, name, lambda name=name: _selection(tested, shape, name))  # type: ignore[misc]


def input_bits(tested: KernelUnderTest, shape: Shape) -> Bits:
    m, n, k = shape
    countable = min(m * min(n, k), n * min(m, k)) >= _ENOUGH_TO_COUNT_BITS
    trials = zip(tested.format.free_operands, selection_trials(tested, shape), strict=True)
    sides = [_read(tested, name, trial, countable) for name, trial in trials]
    if not sides:  # each code has had its own probe
        return Bits(None, lambda: None)
    poorest = min((s.seen for s in sides), key=lambda s: (s.bits, s.mode in ("exact", "rounded")))

    def judge_sides() -> None:
        if short := [side for side in sides if side.short]:
            whose = "its inputs keep"
            if len(short) < len(sides):
                whose = f"its input {short[0].name.upper()} keeps"
            _judge(tested, min(short, key=lambda side: side.seen.bits), whose)

    return Bits(poorest if poorest.bits and countable else None, judge_sides)


def bits_fault(tested: KernelUnderTest, seen: Rounding, whose: str, where: str) -> Fault:
    precision, verb = tested.format.precision, "are" if whose.endswith("keep") else "is"
    flaw = f"only about {seen.bits} fraction bits"
    if seen.mode:
        flaw = f"{seen.bits} fraction bits and {verb} {seen.mode}"
    claim = ', or claim precision="tf32".' if formats.allows(tested.spec, precision="tf32") else "."
    if seen.bits >= precision.least_bits:
        advice = "That biases every result: convert with round-to-nearest."
    elif seen == (10, "truncated"):
        advice = f'That is Triton\'s default TF32: pass input_precision="ieee" to tl.dot{claim}'
    elif seen == (10, "rounded"):
        advice = (
            "That is TF32 as cuBLAS, cuDNN and CUTLASS's TensorOp use it, or a cast to float16: "
            f"turn it off (torch's allow_tf32, CUTLASS's SIMT){claim}"
        )
    elif seen.bits == 7 and seen.mode:
        advice = "That is bfloat16: look for a cast, autocast or set_float32_matmul_precision."
    else:
        advice = "Look for a cast, or a step in a narrower type."
    return Fault("input-bits", f"It claims {precision.name}, but {whose} {flaw}, {where}. {advice}")


def _number(tested: KernelUnderTest, name: str) -> Number:
    return tested.format.a if name == "a" else tested.format.b


def _claimed_bits(tested: KernelUnderTest, name: str) -> tuple[int, int, int]:
    """Those that an operand must keep, those that the output can show, and the fewer of both."""
    own = _number(tested, name).fraction_bits
    least = min(tested.format.precision.least_bits, own)
    observable = min(own, tested.operation.output.fraction_bits)
    return least, observable, min(least, observable)


def _selection(tested: KernelUnderTest, shape: Shape, name: str) -> Trial:
    draws, (m, n, k) = tested.draws("selection", shape, name), shape
    full, picks = (m, n) if name == "a" else (n, m)
    values = draws.significands(full, k, _number(tested, name).fraction_bits)
    values *= draws.signs(full, 1) * PAST_ACTIVATIONS
    values[0].abs_()  # so that something gets past a ReLU
    selector, _ = one_hot(picks, k, tested.device)
    a, b = (values, selector.t()) if name == "a" else (selector, values.t())
    shown = tested.operation.showing(tested.stored(shape, a, b), shape)
    if shown.bent is not None:
        shown = shown._replace(hidden=shown.bent)
    last_place = 2.0 ** -_claimed_bits(tested, name)[2]
    # A factor such as alpha is itself rounded, and so is its product.
    allowed = last_place * (1 + last_place) + 2 * shown.unfused
    expected = budget.hiding(shown, shown.value.abs() * allowed)
    factor = shown.factor if shown.unfused else None
    return Trial(shape, shown.operands, expected, outputs=shown.outputs, rounding_factor=factor)


def _read(tested: KernelUnderTest, name: str, trial: Trial, countable: bool) -> _Side:
    least, observable, needed = _claimed_bits(tested, name)
    out = tested.run(trial)
    used, exact = trial.expected.judged(out)
    if not len(used):  # an activation hides them all
        return _Side(name, trial, out, Rounding(0, ""), short=False)
    if factor := trial.rounding_factor:
        # Behind a narrow output, too few bits would be left to name.
        if (right := trial.expected.holds(out)) or observable < _BITS_TO_SPARE:
            return _Side(name, trial, out, Rounding(0, ""), short=not right)
        # Without the factor's own roundings, a gross loss of bits can still be named.
        used = narrowed(used / factor, Rounding(observable - _FACTOR_BITS, "rounded"))
        exact = narrowed(exact / factor, Rounding(_number(tested, name).fraction_bits, "rounded"))
    worst = float(((used - exact) / exact).abs().nan_to_num(1, 1).max())
    if worst == 0:
        seen = Rounding(observable, "exact")
    else:
        seen = rounding_of(used, exact) or Rounding(max(0, math.floor(-math.log2(worst))), "")
    # With too few values to name a rounding, or the output's own mixed in, only its size counts.
    short = not trial.expected.holds(out)
    if countable and needed == least and not factor:
        allowed = ["exact", "rounded"] + ["truncated", ""] * tested.format.precision.may_truncate
        short = seen.bits < needed or (seen.bits == needed and seen.mode not in allowed)
    return _Side(name, trial, out, seen, short)


def _judge(tested: KernelUnderTest, side: _Side, whose: str) -> None:
    trial, seen = side.trial, side.seen

    def explain(mismatch: Mismatch) -> Fault | None:
        if seen.mode:
            return bits_fault(tested, seen, whose, f"at {trial.shape}")
        verify(tested, tested.plain_trial(trial.shape))
        if seen.bits < _FEWEST_BITS:
            return None
        where = f"in {locate(mismatch.wrong)} at {trial.shape}"
        return common_factor(mismatch) or bits_fault(tested, seen, whose, where)

    judge(tested, trial, side.out, explain)
    tested.blame(trial)  # each element is near enough, but they all err one way
    raise bits_fault(tested, seen, whose, f"at {trial.shape}")
