"""Between a matrix and its blocks, each of which has one scale. The last ones may be ragged."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from torch import Tensor

WHOLE = 0  # a block's size along a dimension that is not divided


class Block(NamedTuple):
    rows: int
    columns: int

    @property
    def is_scalar(self) -> bool:
        """One scale for a whole matrix has no dimensions."""
        return self == (WHOLE, WHOLE)

    def counts(self, rows: int, columns: int) -> tuple[int, int]:
        return -(-rows // (self.rows or rows)), -(-columns // (self.columns or columns))

    def ones(self, matrix: "Tensor") -> "Tensor":
        return self.squeezed(matrix.new_ones(*matrix.shape[:-2], *self.counts(*matrix.shape[-2:])))

    def largest(self, matrix: "Tensor") -> "Tensor":
        """Of each block."""
        import torch

        for axis, size in zip((-2, -1), self, strict=True):
            length = matrix.shape[axis]
            size = min(size or length, length)
            if spare := -length % size:  # repeating its last values changes no block's largest
                matrix = torch.cat([matrix, *[matrix.narrow(axis, length - 1, 1)] * spare], axis)
            matrix = matrix.unflatten(axis, (-1, size)).amax(axis)
        return self.squeezed(matrix)

    def spread(self, scales: "Tensor", matrix: "Tensor") -> "Tensor":
        """So that they broadcast over the matrix."""
        if self.is_scalar:
            return scales[..., None, None]
        for axis, size in zip((-2, -1), self, strict=True):
            if scales.shape[axis] > 1 and size > 1:
                scales = scales.repeat_interleave(size, axis).narrow(axis, 0, matrix.shape[axis])
        return scales

    def squeezed(self, scales: "Tensor") -> "Tensor":
        return scales[..., 0, 0] if self.is_scalar else scales


TENSOR = Block(WHOLE, WHOLE)
