"""Finding the inputs on which a user's reference gives the plain product, for exact probes.

A bias of 0 or a scale of 1 drops out, and so does an activation on large positive values. Nothing
is assumed of the reference: each guess is tried on it.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from gemmbench.formats.base.draws import Draws
from gemmbench.formats.base.probes import Operands
from gemmbench.model.problem import Shape
from gemmbench.ops.base.operation import Shown
from gemmbench.support.errors import Unsupported

_MOST_GUESSES = 64
_AGREEMENT = 2.0**-40  # relative: far below any kernel's rounding, and above float64's
# A user's matrix with this share of zeros may be sparse on purpose, and a probe's would not be.
_SPARSE = 0.25


class Reduction(NamedTuple):
    factor: float = 1.0  # the reference gives the product times this
    transposed: bool = False  # B comes as N×K
    fills: dict[str, int] = {}  # noqa: RUF012  (never changed)

    def neutral(self, own: Operands) -> Operands:
        return {name: _filled(own[name], fill) for name, fill in self.fills.items()}

    def operands(self, own: Operands, a: Tensor, b: Tensor) -> Operands:
        """Raises Unsupported if the user's tensors are not of a kind to hold these values."""
        held = {"a": _like(own["a"], a), "b": _like(own["b"], b.t() if self.transposed else b)}
        return own | self.neutral(own) | held

    def shown(self, operands: Operands, value: Tensor, a: Tensor, b: Tensor, unit: float) -> Shown:
        product, mass = a @ b * self.factor, a.abs() @ b.abs() * abs(self.factor)
        same = ((value - product).abs() <= _AGREEMENT * mass) & product.isfinite()
        same |= (value == product) | (value.isnan() & product.isnan())
        if not same.any():
            raise Unsupported("its reference never gives the plain product")
        # Any other factor is rounded, and so is its product with the sum.
        exact = abs(math.frexp(self.factor)[0]) == 0.5
        return Shown(
            operands,
            product.expand_as(value).contiguous(),
            mass.expand_as(value),
            None if same.all() else ~same,
            0.0 if exact else unit,
            self.factor,
        )


def find_reduction(
    own: Operands,
    shape: Shape,
    reference: Callable[[Operands], Tensor | None],
    exact: Callable[[Tensor, Tensor], Operands] | None,
) -> Reduction | None:
    """`exact` stores two matrices, where the inputs are the format's and not the user's own."""
    if not all(isinstance(own.get(name), Tensor) for name in "ab"):
        return None
    m, n, k = shape
    draws = Draws(own["a"].device.type, "reduction")
    a, b = draws.integers(m, k, 4, 7), draws.integers(k, n, 4, 7)
    product = a @ b
    guesses = [Reduction()] if exact else itertools.islice(_guesses(own, shape), _MOST_GUESSES)
    for guess in guesses:
        try:
            value = reference(exact(a, b) if exact else guess.operands(own, a, b))
        except Unsupported:
            continue
        if value is None or value.shape[-2:] != product.shape:
            continue
        ratios = value / product
        factor = float(ratios.flatten()[0])
        if factor and bool(((ratios - factor).abs() <= _AGREEMENT * abs(factor)).all()):
            # In float32's bits, which drops float64's own rounding from a factor such as 0.5.
            tidy = float(torch.tensor(factor, dtype=torch.float32))
            return guess._replace(factor=tidy if abs(tidy / factor - 1) < _AGREEMENT else factor)
    return None


def _guesses(own: Operands, shape: Shape) -> Iterator[Reduction]:
    m, n, k = shape
    others = [
        name for name, item in own.items() if name not in ("a", "b") and isinstance(item, Tensor)
    ]
    # Integers are left as they are first, since they may be sizes or offsets.
    choices = [(1, 0) if own[name].is_floating_point() else (None, 0) for name in others]
    for transposed, sizes in ((False, (k, n)), (True, (n, k))):
        if own["a"].shape[-2:] == (m, k) and own["b"].shape[-2:] == sizes:
            for fills in itertools.product(*choices):
                named = zip(others, fills, strict=True)
                yield Reduction(1.0, transposed, {o: fill for o, fill in named if fill is not None})


def _filled(tensor: Tensor, fill: int) -> Tensor:
    return torch.full_like(tensor, fill, dtype=torch.float32).to(tensor.dtype)


def _like(own: Tensor, values: Tensor) -> Tensor:
    """The values in the user's type and layout, if its own draws show that it may hold them."""
    drawn, held = own.double(), values.to(own.dtype)
    fits = bool(((held.double() == values) | (values.isnan() & held.double().isnan())).all())
    if not own.is_floating_point() or torch.equal(drawn, drawn.round()):
        fits &= bool(drawn.min() <= values.min() and values.max() <= drawn.max())
        fits &= torch.equal(values, values.round())
    else:
        fits &= _fraction_bits(values) <= _fraction_bits(drawn)
    if not fits or float((drawn == 0).double().mean()) > _SPARSE:
        raise Unsupported("its own inputs cannot hold the probe's values")
    return torch.empty_like(own).copy_(held)


def _fraction_bits(values: Tensor) -> int:
    """The most that any finite one uses."""
    fractions = values.nan_to_num(0, 0, 0).view(torch.int64) | 1 << 52
    return 53 - int((fractions & -fractions).min()).bit_length()
