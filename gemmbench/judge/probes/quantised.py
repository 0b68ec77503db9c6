"""Probes of INT4 codes, scales and zeros, and of FP8 scales. Each adds one thing to the last."""

import torch
from torch import Tensor

from gemmbench.formats.numbers import FORMATS
from gemmbench.formats.operands import exact_operands, matrices
from gemmbench.judge import budget
from gemmbench.judge.diagnosis import Mismatch, passes, verify
from gemmbench.judge.error_figures import signed_bias
from gemmbench.judge.probes.arithmetic import one_in_each_row, probe_sums
from gemmbench.judge.under_test import Fault, KernelUnderTest, Trial
from gemmbench.model.problem import Shape

_ENOUGH_TO_SEE_BIAS = 1024


def probe_scales(subject: KernelUnderTest, shape: Shape) -> None:
    """Other exact probes leave scales at 1 and zeros at 0, so a path that forgets them passes."""
    if subject.spec.weights:
        probe_int4(subject, shape)
    if subject.spec.scaling:
        probe_fp8_scales(subject, shape)


def probe_sums_and_scales(subject: KernelUnderTest, shape: Shape) -> None:
    if subject.spec.weights:
        probe_int4(subject, shape)
    probe_sums(subject, shape)
    if subject.spec.scaling:
        probe_fp8_scales(subject, shape)


def probe_int4(subject: KernelUnderTest, shape: Shape) -> None:
    """One-hot activations, so that the output is the dequantised weights themselves."""
    spec, (m, n, k) = subject.spec, shape
    draws = subject.draws("int4", shape)
    codes = draws.integers(k, n, -8, 7)
    chosen = one_in_each_row(m, k, subject.device)
    a = codes.new_zeros(m, k).scatter_(1, chosen[:, None], 1.0)
    types = ""
    if spec.scale_dtype != spec.dtype:
        types = (
            f" Its scales are {spec.scale_dtype} and its activations {spec.dtype}: "
            "check the conversions to and from the scales' type."
        )

    def explain_codes(mismatch: Mismatch) -> Fault | None:
        out = mismatch.out.double()
        guesses = {
            "the two codes of each byte are swapped": codes[(chosen ^ 1).clamp(max=k - 1)],
            "its codes are read as unsigned": codes[chosen] % 16,
            "its codes are off by 8": codes[chosen] + 8 * (out - codes[chosen]).mean().sign(),
        }
        flaw = next((text for text, guess in guesses.items() if torch.equal(out, guess)), None)
        if flaw is None and float(mismatch.wrong.double().mean()) < 1 / 64:
            return None  # too few for any one code, so the weights are not the cause
        if flaw is None and passes(subject, subject.exact_trial(a, torch.full_like(codes, 3))):
            flaw = f"codes are misplaced or misread in {mismatch.where} ({mismatch.example})"
        if flaw:
            return Fault(
                "packing",
                f"It unpacks INT4 wrongly: {flaw}, {mismatch.trial.note}. Check the nibble order, "
                "and that codes run from -8 to 7.",
            )
        return Fault(
            "scales",
            f"It applies its scales wrongly, even when all are 1 and every code is alike: "
            f"{mismatch.where} wrong {mismatch.trial.note} ({mismatch.example}).{types}",
        )

    verify(subject, subject.exact_trial(a, codes), explain_codes)

    def check(kind: str, scales: Tensor, zeros: Tensor, advice: str) -> tuple[Tensor, Tensor]:
        operands = exact_operands(spec, a, codes, scales, zeros)
        expected = budget.exactly(spec, *matrices(spec, operands))
        if kind == "rounding":
            expected = budget.within_budget(spec, operands)

        def explain(mismatch: Mismatch) -> Fault:
            return Fault(
                "zeros" if kind == "zeros" else "scales",
                f"It applies its {'zeros' if kind == 'zeros' else 'scales'} wrongly: the weights "
                f"are wrong in {mismatch.where} {mismatch.trial.note} ({mismatch.example}). "
                f"{advice}{types}",
            )

        return verify(subject, Trial(shape, operands, expected), explain).double(), expected.value

    groups = k // spec.group
    powers = draws.signs(groups, n) * 2 ** draws.integers(groups, n, -3, 3)
    check("scales", powers, powers * 0, "Check their sign, and their [K/group, N] layout.")
    if spec.zeros:
        zeros = powers * draws.integers(groups, n, -7, 7)
        check("zeros", powers, zeros, "A weight is code·scale + zero.")
    scales = powers * (1 + draws.uniform(groups, n))
    out, exact = check("rounding", scales, powers * 0, "They lose more than rounding explains.")
    # Truncation costs about a third of a last place on average, and rounding nothing.
    bias = float(signed_bias(out - exact, exact))
    unit = 2.0 ** -FORMATS[spec.dtype].fraction_bits
    if min(m, groups) * n >= _ENOUGH_TO_SEE_BIAS and abs(bias) > unit / 8:
        raise Fault(
            "scales",
            f"Its scaled weights are biased by {bias:.1e} at {shape}. "
            f"Convert scales and weights to {spec.dtype} with round-to-nearest.",
        )


def probe_fp8_scales(subject: KernelUnderTest, shape: Shape) -> None:
    spec, draws = subject.spec, subject.draws("fp8 scales", shape)
    a, b = subject.small_integers(shape)
    # Twelve bits, so that a scale that passed through a 16-bit type shows.
    scale_a, scale_b = (
        draws.integers(*size, 2**11, 2**12) * 2 ** draws.integers(*size, low, low + 2)
        for size, low in (((shape.m, 1), -16), ((1, shape.n), -11))
    )
    if spec.scaling == "tensor":
        scale_a, scale_b = scale_a[0, 0], scale_b[0, 0]
    operands = exact_operands(spec, a, b, scale_a, scale_b)
    trial = Trial(shape, operands, budget.exactly(spec, *matrices(spec, operands)))

    def explain(mismatch: Mismatch) -> Fault:
        return Fault(
            "scales",
            f"It applies its scales wrongly, in {mismatch.where} {trial.note}: {mismatch.example}. "
            "The product is scale_a · (A @ B) · scale_b, with both scales kept in float32.",
        )

    verify(subject, trial, explain)
