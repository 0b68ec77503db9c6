"""Seeded random tensors that are the same, bit for bit, on every stack and device.

Neither torch nor numpy promises that of its generators. These hash each element's index, and use
only integer arithmetic and correctly rounded float64 operations.
"""

import functools
import math
import statistics
import zlib
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

_WORD = 2**32 - 1
# Odd, and small enough that a product with a 32-bit word fits in int64.
_MULTIPLIERS = (0x2C1B3C6D, 0x297A2D39, 0x45D9F3B1)
_QUANTILE_BITS = 14
_BITS_A_DRAW = 26  # of the 32 that a hash gives
_CHUNK = 2**24  # bounds the temporaries


@functools.cache
def _normal_quantiles(device: str) -> Tensor:
    knots = 2**_QUANTILE_BITS + 1
    inverse = statistics.NormalDist().inv_cdf
    # The grid hides last-place differences between maths libraries.
    values = [round(inverse((i + 0.5) / knots) * 2**20) / 2**20 for i in range(knots)]
    return torch.tensor(values, dtype=torch.float64, device=device)


class Draws:
    """A stream of float64 matrices, named by its seed and purpose."""

    def __init__(self, device: str, *name: object) -> None:
        self.device = device
        self._name = " ".join(map(str, name))
        self._count = 0

    def uniform(self, rows: int, columns: int) -> Tensor:
        return self._draw(rows, columns, lambda words: (words.double() + 0.5) * 2.0**-32)

    def normal(self, rows: int, columns: int) -> Tensor:
        quantiles = _normal_quantiles(self.device)
        spare = 32 - _QUANTILE_BITS

        def interpolate(words: Tensor) -> Tensor:
            low, high = quantiles[words >> spare], quantiles[(words >> spare) + 1]
            between: Tensor = (words & (2**spare - 1)).double() * 2.0**-spare
            return low + (high - low) * between

        return self._draw(rows, columns, interpolate)

    def integers(self, rows: int, columns: int, low: int, high: int) -> Tensor:
        """From `low` to `high`, both included."""
        return self._draw(rows, columns, lambda words: (words * (high - low + 1) >> 32) + low)

    def significands(self, rows: int, columns: int, bits: int) -> Tensor:
        """From 1 up to 2, with every one of `bits` fraction bits in use."""
        values = torch.ones(rows, columns, dtype=torch.float64, device=self.device)
        for done in range(0, bits, _BITS_A_DRAW):
            more = min(bits - done, _BITS_A_DRAW)
            values += self.integers(rows, columns, 0, 2**more - 1) * 2.0 ** -(done + more)
        return values

    def signs(self, rows: int, columns: int) -> Tensor:
        return self.integers(rows, columns, 0, 1) * 2 - 1

    def of_size(self, draw: Callable[[int, int], Tensor], size: Sequence[int]) -> Tensor:
        return draw(math.prod(size[:-1]), size[-1]).view(*size)

    def choices(self, rows: int, columns: int, values: Tensor) -> Tensor:
        """Each of `values` in turn, shuffled, so that all appear if there is room."""
        return values[self.uniform(1, rows * columns).argsort(stable=True) % len(values)].view(
            rows, columns
        )

    def _draw(self, rows: int, columns: int, convert: Callable[[Tensor], Tensor]) -> Tensor:
        self._count += 1
        values = torch.empty(rows * columns, dtype=torch.float64, device=self.device)
        for start in range(0, len(values), _CHUNK):
            chunk = values[start : start + _CHUNK]
            key = zlib.crc32(f"{self._name} {self._count} {start}".encode())
            words = torch.arange(len(chunk), device=self.device)
            for multiplier in _MULTIPLIERS:
                words = (words ^ key) * multiplier & _WORD
                words ^= words >> 15
                key = key * multiplier >> 7 & _WORD
            chunk.copy_(convert(words))
        return values.view(rows, columns)
