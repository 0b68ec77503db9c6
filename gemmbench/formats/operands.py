"""The tensors that a kernel is called with, and the float64 matrices that they stand for.

dense   a, b
FP8     a, b, scale_a, scale_b      float32 scales: scalars, or M×1 and 1×N
INT4    a, codes, scales, zeros     int8 codes from -8 to 7, K×N; weight = code·scale + zero
"""

from typing import Any

import torch
from torch import Tensor

from gemmbench.formats.draws import Draws
from gemmbench.formats.numbers import FORMATS, FP8
from gemmbench.model.problem import Problem
from gemmbench.model.spec import Spec

Operands = tuple[Any, ...]
_OUTLIER_FACTORS = (100, 250, 500, 1000)


def torch_dtype(name: str) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, name)
    return dtype


def cast(values: Tensor, dtype: str) -> Tensor:
    """Goes by way of float32, since not every torch converts float64 to a narrow type alike."""
    narrowed = values.float()
    if dtype == FP8:  # it has no infinity to overflow to
        narrowed = narrowed.clamp(-FORMATS[FP8].largest, FORMATS[FP8].largest)
    return narrowed.to(torch_dtype(dtype))


def random_operands(spec: Spec, problem: Problem, device: str, seed: int) -> Operands:
    m, n, k = problem.shape
    draws = Draws(device, seed, problem)
    draw = draws.uniform if problem.distribution == "uniform" else draws.normal
    a, b = draw(m, k), draw(k, n)
    if problem.distribution == "outliers":
        channels = draws.integers(1, len(_OUTLIER_FACTORS), 0, k - 1).long()[0].tolist()
        for channel, factor in dict(zip(channels, _OUTLIER_FACTORS, strict=True)).items():
            a[:, channel] *= factor
    if spec.weights:
        return cast(a, spec.dtype), *_quantise_int4(spec, b)
    if spec.scaling:
        scale_a, scale_b = _fp8_scale(spec, a, 1), _fp8_scale(spec, b, 0)
        return cast(a / scale_a, FP8), cast(b / scale_b, FP8), scale_a, scale_b
    return cast(a, spec.dtype), cast(b, spec.dtype)


def exact_operands(spec: Spec, a: Tensor, b: Tensor, *factors: Tensor) -> Operands:
    """Operands that hold `a` and `b` as they are. Scales are 1 and zeros 0, unless given."""
    (m, k), n = a.shape, b.shape[1]
    if spec.weights:
        ones = a.new_ones(k // spec.group, n)
        factors = (factors or (ones, ones * 0))[: 1 + spec.zeros]
        return cast(a, spec.dtype), b.to(torch.int8), *(cast(f, spec.scale_dtype) for f in factors)
    if spec.scaling and not factors:
        sizes = ((m, 1), (1, n)) if spec.scaling == "row" else ((), ())
        factors = tuple(a.new_ones(size) for size in sizes)
    return cast(a, spec.dtype), cast(b, spec.dtype), *(factor.float() for factor in factors)


def matrices(spec: Spec, operands: Operands) -> tuple[Tensor, Tensor]:
    """A and B in float64, scaled or dequantised."""
    a, b, *factors = (operand.double() for operand in operands)
    if spec.weights:
        groups = b.reshape(-1, spec.group, b.shape[1]) * factors[0][:, None]
        return a, (groups + factors[1][:, None] if spec.zeros else groups).view(b.shape)
    if spec.scaling:
        return a * factors[0], b * factors[1]
    return a, b


def _fp8_scale(spec: Spec, values: Tensor, along: int) -> Tensor:
    sizes = values.abs()
    largest = sizes.amax(along, keepdim=True) if spec.scaling == "row" else sizes.max()
    return (largest * (1 / FORMATS[FP8].largest)).clamp(min=2.0**-60).float()


def _quantise_int4(spec: Spec, weights: Tensor) -> Operands:
    groups = weights.view(-1, spec.group, weights.shape[1])
    if spec.zeros:
        low, high = groups.amin(1), groups.amax(1)
        scales = cast((high - low) * (1 / 15), spec.scale_dtype)
        zeros = cast(low + 8 * scales.double(), spec.scale_dtype)
        groups, factors = groups - zeros.double()[:, None], [scales, zeros]
    else:
        factors = [cast(groups.abs().amax(1) * (1 / 7), spec.scale_dtype)]
    codes = (groups / factors[0].double()[:, None]).nan_to_num().round().clamp(-8, 7)
    return codes.view(weights.shape).to(torch.int8), *factors
