"""Holding an output on random inputs to its budget."""

import math
from dataclasses import replace

from torch import Tensor

from gemmbench.formats.base.probes import signed_bias
from gemmbench.judge.diagnosis import Mismatch, common_factor, judge
from gemmbench.judge.probes.input_bits import bits_fault
from gemmbench.judge.rounding import Rounding, narrowed
from gemmbench.judge.trials import Trial
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Fault
from gemmbench.model.problem import Problem, Shape

_ENOUGH_TO_SEE_BIAS, _ENOUGH_TO_SEE_NOISE = 4096, 32
_USUAL_ROUNDINGS = [Rounding(bits, mode) for bits in (10, 7) for mode in ("rounded", "truncated")]
_FEW_LEFT = 20  # a guess explains a fault if it leaves under one in this many of its elements


def probe_budget(tested: KernelUnderTest, shape: Shape, distribution: str = "normal") -> None:
    trial = tested.random_trial(Problem(shape, distribution))
    judge_random(tested, trial, tested.run(trial))


def judge_random(tested: KernelUnderTest, trial: Trial, out: Tensor) -> None:
    def explain(mismatch: Mismatch) -> Fault:
        if named := _lost_input_bits(tested, mismatch) or common_factor(mismatch):
            return named
        times = float(((out - trial.expected.value).abs() / trial.expected.budget).max())
        size = (
            f"up to {times:.3g} times over" if math.isfinite(times) else "not finite, far outside"
        )
        return Fault(
            "budget", f"It is {size} its error budget in {mismatch.where}: {mismatch.example}."
        )

    judge(tested, trial, out, explain)
    if tested.operation.opaque and (fault := _noise(trial, out) or _bias(tested, trial, out)):
        tested.blame(trial)
        raise fault


def _lost_input_bits(tested: KernelUnderTest, mismatch: Mismatch) -> Fault | None:
    """Tries each usual loss of input bits on the reference, to see if it gives this output."""
    trial = mismatch.trial
    names = tested.format.free_operands
    floats = {
        name: item.double()
        for name, item in trial.operands.items()
        if name in names and isinstance(item, Tensor) and item.is_floating_point()
    }
    for guess in _USUAL_ROUNDINGS if floats else ():
        if guess.bits < tested.format.precision.least_bits:
            operands = trial.operands | {name: narrowed(x, guess) for name, x in floats.items()}
            value = tested.operation.sums(operands, trial.shape)[0].value
            # The budget was made for other values, so a few elements may still fall outside it.
            left = replace(trial.expected, value=value).wrong(mismatch.out)
            if _FEW_LEFT * left.sum() < mismatch.wrong.sum():
                return bits_fault(tested, guess, "its inputs keep", trial.note)
    return None


def _terms_that_weigh(weights: Tensor) -> float:
    """The effective sample size: a few large terms make a mean no surer than they are."""
    return float(weights.sum() ** 2 / weights.square().sum())


def _noise(trial: Trial, out: Tensor) -> Fault | None:
    """A budget allows each element its worst case, and not all of them at once."""
    squares = (out - trial.expected.value).square()
    error, allowed = float(squares.mean().sqrt()), trial.expected.noise
    if not (error > allowed and _terms_that_weigh(squares) > _ENOUGH_TO_SEE_NOISE):
        return None
    return Fault(
        "budget",
        f"Its typical error is {error / allowed:.2g} times what rounding explains {trial.note}, "
        "though each element is inside its budget. Look for a small term, such as a bias, that is "
        "left out or added twice at this size.",
    )


def _bias(tested: KernelUnderTest, trial: Trial, out: Tensor) -> Fault | None:
    """Where no exact probe can run, a truncated output shows as a shrinking of all the results."""
    stored, output, value = tested.format, tested.operation.output, trial.expected.value
    # What the inputs or the sum may lose would hide the output's own third of a last place.
    one = value.new_ones(1)
    allowed = float(stored.accumulator.error(one, one * 0, lambda: one, trial.shape.k))
    if stored.precision.least_bits < stored.a.fraction_bits:
        allowed += 2 * 2.0**-stored.precision.least_bits
    if output.fraction_bits >= stored.accumulator.fraction_bits:
        return None
    bias = float(signed_bias(out - value, value))
    enough = _terms_that_weigh(value.square()) > _ENOUGH_TO_SEE_BIAS
    if not (enough and abs(bias) > 0.4 * output.unit + allowed):
        return None
    return Fault(
        "output-rounding",
        f"Its output is biased by {bias:.1e} {trial.note}, which rounding to nearest cannot do. "
        f"Look for a truncation to {output.name}.",
    )
