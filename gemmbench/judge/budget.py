"""How far each element may be from the float64 reference. docs/accuracy.md derives the terms."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from gemmbench.formats.draws import Draws
from gemmbench.formats.numbers import FORMATS, FP8, PRECISIONS
from gemmbench.formats.operands import Operands, matrices
from gemmbench.formats.rounding import last_place
from gemmbench.model.spec import Spec

_FLOAT32_UNIT = 2.0**-24
# FP8 tensor cores add blocks of 32 products, keeping 13 fraction bits. Without fast accumulation,
# the sum moves to float32 every 128.
_FP8_UNIT, _FP8_BLOCK, _FP8_PROMOTION = 2.0**-13, 32, 128
# Each of these is past ten standard deviations of the rounding noise that it covers, so that a
# billion right elements do not hold one false alarm.
_INPUT_NOISE, _SUM_NOISE, _PARTIAL_SUM_SIZE = 4.0, 8.0, 1.5
_UNFUSED_NOISE = 1.5  # in half last places: the root mean square of twelve roundings
_PERTURBATIONS, _PERTURBATION_SIZE = 4, 2.0**-16


class Expected(NamedTuple):
    value: Tensor
    budget: Tensor
    noise: float = math.inf  # the most that the errors' root mean square may be

    def wrong(self, out: Tensor) -> Tensor:
        seen = out.double()
        # Which non-finite value comes out is left open: splitting an infinity in two gives NaN.
        overflows = ~(self.value.abs() + self.budget <= torch.finfo(out.dtype).max)
        right = ((seen - self.value).abs() <= self.budget) & self.value.isfinite()
        return ~(right | (overflows & ~seen.isfinite()))

    def holds(self, out: Tensor) -> bool:
        return not bool(self.wrong(out).any())


def exactly(spec: Spec, a: Tensor, b: Tensor) -> Expected:
    """For operands whose every partial sum is exact: only the output's rounding is allowed."""
    # A few float32 roundings of slack, which is far below the 1 of a lost integer.
    return _with_output_rounding(spec, a @ b, a.abs() @ b.abs() * (4 * _FLOAT32_UNIT))


def within_budget(spec: Spec, operands: Operands) -> Expected:
    a, b = matrices(spec, operands)
    value = a @ b
    size, spread = value.abs(), (a.square() @ b.square()).sqrt_()
    error = _arithmetic_error(spec, size, spread, len(b))
    if spec.dtype == FP8:
        error += _fp8_sum_error(spec, size, spread, a.abs() @ b.abs(), len(b))
    if spec.weights:
        error += _dequantisation_error(spec, a, operands)
    return _with_output_rounding(spec, value, error)


def within_own_budget(
    spec: Spec, operands: Operands, reference: Callable[..., Tensor], k: int
) -> Expected:
    """For a user's own reference, whose spread is found by shaking its inputs."""
    exact = widened(operands)
    value = reference(*exact)
    if not isinstance(value, Tensor) or not value.is_floating_point():
        raise TypeError("reference must return one floating-point tensor")
    value = value.double().contiguous()
    draws = Draws(str(value.device), "perturbation")

    def shaken(operand: object) -> object:
        if not (isinstance(operand, Tensor) and operand.is_floating_point()):
            return operand
        signs = draws.signs(1, operand.numel()).view(operand.shape).to(operand.device)
        return operand * (1 + _PERTURBATION_SIZE * signs)

    moves = ((reference(*map(shaken, exact)) - value).square() for _ in range(_PERTURBATIONS))
    variance = (sum(moves, torch.zeros_like(value)) / _PERTURBATIONS).nan_to_num_(0, 0, 0)
    # So few shakes can miss, and an activation can hide one, so neighbours set a floor.
    floors = (variance.mean(axis, keepdim=True) for axis in range(variance.dim())[-2:])
    spread = sum(floors, variance).sqrt() / _PERTURBATION_SIZE
    size = value.abs()
    error = _arithmetic_error(spec, size, spread, k)
    if spec.dtype == FP8:
        error += _fp8_sum_error(spec, size, spread, spread * math.sqrt(k) / 2, k)
    # An unfused bias or activation rounds the product once more, as dequantising does the weights.
    stored = [spec.out_dtype, spec.dtype] if spec.weights else [spec.out_dtype]
    unit = sum(2.0 ** -(FORMATS[name].fraction_bits + 1) for name in stored)
    typical = (value.square() + variance / _PERTURBATION_SIZE**2).mean().sqrt()
    # Below its normal range, an output rounds by a fixed amount.
    typical = typical.clamp(min=2.0 ** FORMATS[spec.out_dtype].min_exponent)
    noise = float(error.square().mean().sqrt() + _UNFUSED_NOISE * unit * typical)
    error += unit * (2 * size + _INPUT_NOISE * spread)
    return _with_output_rounding(spec, value, error)._replace(noise=noise)


def widened(operands: Operands) -> Operands:
    return tuple(
        item.to(torch.float64, copy=True)
        if isinstance(item, Tensor) and item.is_floating_point()
        else item
        for item in operands
    )


def _arithmetic_error(spec: Spec, size: Tensor, spread: Tensor, k: int) -> Tensor:
    """`size` is |reference|, and `spread` the root of the sum of the products' squares."""
    # A truncating accumulator loses a share of the partial sum at each step, always the same way.
    of_size = _FLOAT32_UNIT * k
    of_spread = _FLOAT32_UNIT * (k * _PARTIAL_SUM_SIZE + _SUM_NOISE * math.sqrt(k))
    bits = PRECISIONS[spec.precision].least_bits
    if bits < FORMATS[spec.dtype].fraction_bits:
        of_size += 2 * 2.0**-bits
        of_spread += _INPUT_NOISE * 2.0**-bits
    return size * of_size + spread * of_spread


def _fp8_sum_error(spec: Spec, size: Tensor, spread: Tensor, mass: Tensor, k: int) -> Tensor:
    run = k if spec.fast_accumulation else min(k, _FP8_PROMOTION)
    # Truncating the products cancels out as far as their signs do.
    imbalance = (size / mass).nan_to_num_(0)
    steps = run / _FP8_BLOCK + run * imbalance + _INPUT_NOISE * math.sqrt(run)
    return _FP8_UNIT * steps * (size + _PARTIAL_SUM_SIZE * spread)


def _dequantisation_error(spec: Spec, a: Tensor, operands: Operands) -> Tensor:
    """Weights are rounded to the activations' type, and those of one group can round alike."""
    factors = [factor.double().abs() for factor in operands[2:]]
    largest = 8 * factors[0] + (factors[1] if spec.zeros else 0)
    groups = a.reshape(len(a), -1, spec.group)
    weight = groups.square().sum(2) + groups.sum(2).square()
    bits = min(FORMATS[name].fraction_bits for name in (spec.dtype, spec.scale_dtype))
    return torch.mm(weight, largest.square()).sqrt_().mul_(_INPUT_NOISE * 2.0 ** -(bits + 1))


def _with_output_rounding(spec: Spec, value: Tensor, error: Tensor) -> Expected:
    output = FORMATS[spec.out_dtype]
    largest = (value.abs() + error).clamp_(min=2.0**output.min_exponent)
    return Expected(value, last_place(largest, output.fraction_bits + 1).add_(error))
