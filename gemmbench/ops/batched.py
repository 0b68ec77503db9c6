"""C[i] = A[i] @ B[i]. Every operand and scale has the leading axis, and a bias is shared."""

from collections.abc import Callable, Iterator

from gemmbench.model.problem import Shape
from gemmbench.ops.base.operation import Size
from gemmbench.ops.base.stacked import Stacked

# One, odd counts, and more than a GPU has SMs.
_COUNTS = (1, 3, 5, 8, 17)
_MANY, _ROWS_OF_MANY = 263, 8


class Batched(Stacked):
    name, leading_axis, noun = "batched", "batch", "batch"
    probed_count = 2

    def sizes(self, shape: Shape) -> tuple[Size, Size, Size]:
        a, b, out = ((shape.count, *size) for size in super().sizes(shape))
        return a, b, out

    def has_axis(self, operand: str) -> bool:
        return operand != "bias"

    def arrangements(self, shape: Shape) -> Iterator[Shape]:
        yield from (shape.resized(count=count) for count in _COUNTS)
        yield shape.resized(count=3, m=shape.m + 3)  # a last tile that reaches the next batch
        yield Shape(_ROWS_OF_MANY, 2 * _ROWS_OF_MANY, 2 * _ROWS_OF_MANY, _MANY)

    def when_wrong(self, shape: Shape, works: Callable[[Shape], bool]) -> str:
        def works_with(*counts: int) -> list[bool]:
            return [works(shape.resized(count=count)) for count in counts]

        one, two = works_with(1, 2)
        if not (one or two):
            return ""
        three, four, five = works_with(3, 4, 5)
        if one and not (two or three or four):
            return "there is more than one batch"
        if two and four and not (three or five):
            return "the count of batches is odd"
        return f"its count of batches is {shape.count}, and not {2 if two else 1}"


OPERATION = Batched
