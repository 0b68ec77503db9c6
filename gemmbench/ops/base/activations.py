"""The activations that a kernel can declare, in float64, and what their hardware may lose."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

Activation = Callable[["Tensor"], "Tensor"]
ACTIVATIONS: dict[str, Activation] = {
    "relu": lambda x: x.clamp(min=0),
    "gelu": lambda x: x / 2 * (-x / math.sqrt(2)).erfc(),
    "gelu_tanh": lambda x: x * (math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)).sigmoid(),
    "silu": lambda x: x * x.sigmoid(),
}
OTHER_GELU = {"gelu": "gelu_tanh", "gelu_tanh": "gelu"}
# What a kernel may have computed in place of its own, for a diagnosis.
LOOKALIKES: dict[str, Activation] = {
    "no activation": lambda x: x,
    **ACTIVATIONS,
    "x·sigmoid(1.702x)": lambda x: x * (1.702 * x).sigmoid(),
}
# From here up, every one of them leaves a value as it is, even in float64.
PAST_ACTIVATIONS = 64.0
# PTX allows tanh.approx an error of about 2⁻¹¹. Each smooth activation is x times half of
# 1 + tanh, so this leaves as much again for the rounding of tanh's argument.
HARDWARE_ERROR = 2.0**-11
SATURATED = 32.0  # beyond this, any tanh gives exactly ±1
