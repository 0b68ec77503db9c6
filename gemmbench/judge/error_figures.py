"""The error figures of one output."""

import math

import torch
from torch import Tensor

from gemmbench.formats.base.probes import signed_bias
from gemmbench.judge.budget import Expected
from gemmbench.model.measurement import WORST_ERROR

_MIXER = 6364136223846793005  # odd, so that every position weighs differently
_TINY = torch.finfo(torch.float64).tiny


def error_figures(out: Tensor, expected: Expected) -> dict[str, float]:
    columns = out.shape[-1] if out.dim() else 1
    reference = expected.value.reshape(-1, columns)
    difference = out.double().reshape(-1, columns) - reference
    row_errors, row_sizes = difference.square().sum(1), reference.square().sum(1)
    sizes = difference.abs()
    figures = {
        "relative": (row_errors.sum() / (row_sizes.sum() + _TINY)).sqrt(),
        "worst_row": (row_errors / (row_sizes + _TINY)).max().sqrt(),
        "largest_absolute": sizes.max(),
        "bias": signed_bias(difference, reference),
        # The relative error of an output with every element at the edge of its budget.
        "budget": (expected.budget.square().sum() / (row_sizes.sum() + _TINY)).sqrt(),
        "budget_used": (sizes / expected.budget.reshape(-1, columns)).max(),
    }
    values = torch.stack(list(figures.values())).tolist()
    return {
        name: float(f"{value:.6g}")
        if math.isfinite(value) and abs(value) < WORST_ERROR
        else WORST_ERROR
        for name, value in zip(figures, values, strict=True)
    }


def digest(out: Tensor) -> str:
    """Of the output's bits."""
    words = out.reshape(-1).view(torch.int16 if out.element_size() > 1 else torch.int8).long()
    weights = torch.arange(1, 2 * len(words), 2, device=out.device) * _MIXER
    return f"{int((words * weights).sum()) % 2**64:016x}"
