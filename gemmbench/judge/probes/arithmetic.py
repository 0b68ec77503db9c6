"""Probes of precision: the inputs' bits, the accumulator, and the output's rounding."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from gemmbench.formats.numbers import FORMATS, FP8, PRECISIONS
from gemmbench.formats.operands import exact_operands, matrices
from gemmbench.formats.rounding import Rounding, last_place, narrowed, rounding_of
from gemmbench.judge.budget import Expected, widened
from gemmbench.judge.diagnosis import Mismatch, common_factor, judge, locate, verify
from gemmbench.judge.error_figures import signed_bias
from gemmbench.judge.under_test import Fault, KernelUnderTest, Trial
from gemmbench.model.problem import Problem, Shape
from gemmbench.model.spec import Spec

_EXACT_SUM = 2**20  # float32 holds such sums with room to spare
_EXACT_FP8_SUM = 2**11  # and so do the 13 bits of an FP8 tensor core
_ENOUGH_TO_COUNT_BITS = 64
_ENOUGH_TO_SEE_BIAS = 4096
_ENOUGH_TO_SEE_NOISE = 32
_USUAL_ROUNDINGS = [Rounding(bits, mode) for bits in (10, 7) for mode in ("rounded", "truncated")]


def probe_precision(subject: KernelUnderTest, shape: Shape) -> None:
    if subject.spec.own_reference:
        probe_budget(subject, Problem(shape))
    else:
        probe_sums(subject, shape)
        probe_input_bits(subject, shape)


def probe_budget(subject: KernelUnderTest, problem: Problem) -> None:
    trial = subject.random_trial(problem)
    judge_random(subject, trial, subject.run(trial))


def probe_input_bits(subject: KernelUnderTest, shape: Shape) -> None:
    if fault := input_bits(subject, shape)[1]:
        raise fault


def probe_sums(subject: KernelUnderTest, shape: Shape) -> None:
    """Integers with a non-zero mean: each input is exact, and the sum needs a full accumulator."""
    spec, (m, n, k) = subject.spec, shape
    draws = subject.draws("sums", shape)
    top = 3 if spec.dtype == FP8 else 7
    a, b = draws.integers(m, k, 0, top), draws.integers(k, n, 0, top)
    limit = _EXACT_FP8_SUM if spec.fast_accumulation else _EXACT_SUM
    if (mean := k * top**2 / 4) > limit:
        a *= draws.uniform(m, k) < limit / mean
    # Odd columns cancel, so that a narrow output cannot hide what the sum lost. Every third is
    # negative, which tells truncation from rounding down.
    b[k // 2 :, 1::2] *= -1
    b[:, 2::3] *= -1
    if spec.out_dtype == "float16":
        a *= 2.0**-6

    def explain(mismatch: Mismatch) -> Fault | None:
        verify(subject, subject.plain_trial(shape))
        named = common_factor(mismatch) or _output_fault(spec, mismatch)
        return named or _accumulator_fault(subject, mismatch)

    verify(subject, subject.exact_trial(a, b), explain)


def _output_fault(spec: Spec, mismatch: Mismatch) -> Fault | None:
    seen = rounding_of(mismatch.out.double(), mismatch.trial.expected.value)
    bits = FORMATS[spec.out_dtype].fraction_bits
    if seen is None or (seen.bits >= bits and seen.mode == "rounded"):
        # A narrow sum would leave the columns that cancel many places out.
        exact = mismatch.trial.expected.value
        if not bool(((mismatch.out - exact).abs() <= last_place(exact, bits)).all()):
            return None
        advice = f"Look for a second rounding, or a truncation, in {mismatch.where}."
        flaw = f"is a neighbour of the exact result, but not the nearest {spec.out_dtype}"
    elif seen.bits < bits:
        advice = "Look for a cast to a narrower type on the way out, or declare out_dtype."
        flaw = f"keeps only {seen.bits} fraction bits of {spec.out_dtype}'s {bits}"
    else:
        advice = "That biases every result: convert with round-to-nearest."
        flaw = f"is {seen.mode} to {spec.out_dtype}, not rounded to nearest"
    return Fault("output-rounding", f"Its output {flaw}, {mismatch.trial.note}. {advice}")


def _accumulator_fault(subject: KernelUnderTest, mismatch: Mismatch) -> Fault:
    advice = "Keep the accumulator, and any split-K partial sums, in float32."
    if subject.spec.dtype == FP8 and not subject.spec.fast_accumulation:
        advice = "Move the sum to float32 every 128 products, or declare fast_accumulation=True."
    elif subject.device == "cuda" and subject.spec.dtype in ("bfloat16", "float16"):
        kind = {"bfloat16": "bf16", "float16": "fp16"}[subject.spec.dtype]
        advice += f" In torch, turn off allow_{kind}_reduced_precision_reduction."
    return Fault(
        "accumulator",
        f"Its accumulator is too narrow: sums of small integers, which float32 holds exactly, are "
        f"wrong in {mismatch.where} {mismatch.trial.note} ({mismatch.example}). {advice}",
    )


def input_bits(subject: KernelUnderTest, shape: Shape) -> tuple[Rounding | None, Fault | None]:
    """Multiplies by a matrix that only selects, so that the output shows each input as it was used.

    Returns the poorer operand's effective bits, and the fault if they fall short of the claim.
    """
    spec = subject.spec
    observable = min(FORMATS[name].fraction_bits for name in (spec.dtype, spec.out_dtype))
    claim = PRECISIONS[spec.precision]
    needed = min(claim.least_bits, observable)
    allowed = ["exact", "rounded"]
    if claim.may_truncate and claim.least_bits <= observable:
        allowed += ["truncated", ""]
    tolerance = 2.0**-needed * (1 + 2.0**-needed)
    found, short = [], {}
    m, n, k = shape
    countable = min(m * min(n, k), n * min(m, k)) >= _ENOUGH_TO_COUNT_BITS
    for side in "A" if spec.weights else "AB":
        trial = subject.reuse(shape, side, lambda side=side: _selection(subject, shape, side))  # type: ignore[misc]
        out, exact = subject.run(trial).double(), trial.expected.value
        worst = float(((out - exact) / exact).abs().nan_to_num(1, 1).max())
        if worst == 0:
            seen = Rounding(observable, "exact")
        else:
            seen = rounding_of(out, exact) or Rounding(max(0, math.floor(-math.log2(worst))), "")
        found.append(seen)
        if not countable or needed < claim.least_bits:
            # Too few values to name a rounding, or the output's own is mixed in with it.
            poor = worst > tolerance
        else:
            poor = seen.bits < needed or (seen.bits == needed and seen.mode not in allowed)
        if poor:
            subject.blame(replace(trial, expected=Expected(exact, exact.abs() * tolerance)))
            short[side] = (seen, ((out - exact) / exact).abs().nan_to_num(1) > 2.0 ** -(needed + 1))
    poorest = min(found, key=lambda seen: (seen.bits, seen.mode in ("exact", "rounded")))
    counted = poorest if poorest.bits and countable else None
    if not short:
        return counted, None
    seen, wrong = min(short.values(), key=lambda pair: pair[0].bits)
    whose = "its inputs keep" if len(short) == len(found) else f"its input {''.join(short)} keeps"
    where = f"at {shape}" if seen.mode else f"in {locate(wrong)} at {shape}"
    return counted, _bits_fault(spec, seen, whose, where)


def one_in_each_row(rows: int, columns: int, device: str) -> Tensor:
    """Which column each row selects: all of them if it can, else spread out to both ends."""
    index = torch.arange(rows, device=device)
    if rows >= columns:
        return index % columns
    return columns - 1 - index * (columns - 1) // max(rows - 1, 1)


def _selection(subject: KernelUnderTest, shape: Shape, side: str) -> Trial:
    spec, draws = subject.spec, subject.draws("selection", shape, side)
    full, picks = (shape.m, shape.n) if side == "A" else (shape.n, shape.m)
    steps = 2 ** FORMATS[spec.dtype].fraction_bits
    values = draws.integers(full, shape.k, steps, 2 * steps - 1).mul_(draws.signs(full, 1) / steps)
    chosen = one_in_each_row(picks, shape.k, subject.device)
    selector = values.new_zeros(picks, shape.k).scatter_(1, chosen[:, None], 1.0)
    a, b, exact = values, selector.t(), values[:, chosen]
    if side == "B":
        a, b, exact = selector, values.t(), exact.t().contiguous()
    return Trial(shape, exact_operands(spec, a, b), Expected(exact, exact.new_zeros(())))


def _bits_fault(spec: Spec, seen: Rounding, whose: str, where: str) -> Fault:
    verb = "are" if whose.endswith("keep") else "is"
    if seen.mode:
        flaw = f"{seen.bits} fraction bits and {verb} {seen.mode}"
    else:
        flaw = f"only about {seen.bits} fraction bits"
    if seen.bits >= PRECISIONS[spec.precision].least_bits:
        advice = "That biases every result: convert with round-to-nearest."
    elif seen == (10, "truncated"):
        advice = 'That is Triton\'s default TF32: pass input_precision="ieee" to tl.dot'
        advice += ', or claim precision="tf32".'
    elif seen.bits == 10:
        advice = (
            "That is TF32 as cuBLAS, cuDNN and CUTLASS's TensorOp use it, or a cast to float16: "
            "turn it off (torch's allow_tf32, CUTLASS's SIMT), or claim precision=\"tf32\"."
        )
    elif seen.bits == 7:
        advice = "That is bfloat16: look for a cast, autocast or set_float32_matmul_precision."
    else:
        advice = "Look for a cast, or a step in a narrower type."
    return Fault("input-bits", f"It claims {spec.precision}, but {whose} {flaw}, {where}. {advice}")


def judge_random(subject: KernelUnderTest, trial: Trial, out: Tensor) -> None:
    """Holds an output to its budget. If it is over, tries each usual loss of input bits on it."""
    spec = subject.spec

    def product(*operands: Tensor) -> Tensor:
        if subject.kernel.reference:
            value: Tensor = subject.kernel.reference(*operands)
            return value
        return torch.mm(*matrices(spec, operands))

    def explain(mismatch: Mismatch) -> Fault | None:
        exact = widened(trial.operands)
        for guess in _USUAL_ROUNDINGS:
            if guess.bits >= FORMATS[spec.dtype].fraction_bits:
                continue
            value = product(*(narrowed(x, guess) if i < 2 else x for i, x in enumerate(exact)))
            # The budget was made for other values, so a few elements may still fall outside it.
            if 20 * Expected(value, trial.expected.budget).wrong(out).sum() < mismatch.wrong.sum():
                return _bits_fault(spec, guess, "its inputs keep", trial.note)
        if scaled := common_factor(mismatch):
            return scaled
        times = float(((out - trial.expected.value).abs() / trial.expected.budget).max())
        size = (
            f"up to {times:.3g} times over" if math.isfinite(times) else "not finite, far outside"
        )
        return Fault(
            "budget",
            f"It is {size} its error budget in {mismatch.where} {trial.note}: {mismatch.example}. "
            "Look for a step that is left out or narrowed at this size, a clamp, or a cast.",
        )

    judge(subject, trial, out, explain)
    if spec.own_reference:
        _check_noise(trial, out)
        _check_bias(spec, trial, out)


def _terms_that_weigh(weights: Tensor) -> float:
    """The effective sample size: a few large terms make a mean no surer than they are."""
    return float(weights.sum() ** 2 / weights.square().sum())


def _check_noise(trial: Trial, out: Tensor) -> None:
    """A budget allows each element its worst case, and not all of them at once."""
    squares = (out - trial.expected.value).square()
    error, allowed = float(squares.mean().sqrt()), trial.expected.noise
    if error > allowed and _terms_that_weigh(squares) > _ENOUGH_TO_SEE_NOISE:
        raise Fault(
            "budget",
            f"Its typical error is {error / allowed:.2g} times what rounding explains "
            f"{trial.note}, though each element is inside its budget. Look for a small term, such "
            "as a bias, that is left out or added twice at this size.",
        )


def _check_bias(spec: Spec, trial: Trial, out: Tensor) -> None:
    """With no exact probe, a truncated output shows as a shrinking by a third of a last place."""
    bits, value = FORMATS[spec.out_dtype].fraction_bits, trial.expected.value
    if spec.out_dtype == "float32" or spec.dtype == FP8 or spec.precision != spec.dtype:
        return  # the inputs or the sum may then shrink it by more
    if _terms_that_weigh(value.square()) > _ENOUGH_TO_SEE_BIAS:
        bias = float(signed_bias(out - value, value))
        if abs(bias) > 2.0**-bits / 5 + trial.shape.k * 2.0**-24:
            raise Fault(
                "output-rounding",
                f"Its output is biased by {bias:.1e} {trial.note}, which rounding to nearest "
                f"cannot do. Look for a truncation to {spec.out_dtype}.",
            )
