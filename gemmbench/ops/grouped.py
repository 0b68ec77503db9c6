"""An MoE layer's product: A's rows are sorted by group, and each group has its own B."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gemmbench.formats.base.format import belongs_to_a
from gemmbench.formats.base.probes import Operands
from gemmbench.model.problem import Shape
from gemmbench.ops.base.operation import Size
from gemmbench.ops.base.stacked import Stacked

if TYPE_CHECKING:
    from torch import Tensor

_TILE = 256  # no kernel's tile has more rows
_FEWEST_FOR_AN_EMPTY_GROUP = 4
# Each group's rows, in steps of `align`. Neighbouring empty groups, and those at either end, are
# where a walk over the offsets goes wrong.
_PROBED = (
    (130,),
    (64, 0, 64),
    (0, 67, 5),
    (67, 5, 0),
    (1, 1, 1),
    (0, 0, 131, 0, 0),
    (129, 1, 0, 0, 17, 260, 1, 63),
    tuple(index * index % 7 % 3 for index in range(1, 132)),  # more groups than rows
)


class Grouped(Stacked):
    """The format's operands, with a leading axis on B's, and then each group's end row."""

    name, leading_axis, noun = "grouped", "groups", "group"
    probed_count = 3

    def rows(self, shape: Shape) -> Sequence[int]:
        """Of each group. Skewed ones follow Zipf's law in a fixed shuffle, with one left empty."""
        if shape.groups:
            return shape.groups
        count, steps = shape.count, shape.m // self.row_step
        weights = [1.0] * count
        if shape.skewed:
            stride = next(s for s in itertools.count(3) if math.gcd(s, count) == 1)
            ranks = [(index * stride + count // 2) % count + 1 for index in range(count)]
            weights = [
                0 if rank == count >= _FEWEST_FOR_AN_EMPTY_GROUP else 1 / rank for rank in ranks
            ]
        sums = [0.0, *itertools.accumulate(weights)]
        ends = [round(steps * part / sums[-1]) * self.row_step for part in sums]
        return [end - start for start, end in itertools.pairwise(ends)]

    def sizes(self, shape: Shape) -> tuple[Size, Size, Size]:
        a, b, out = super().sizes(shape)
        return a, (shape.count, *b), out

    def epilogue_sizes(self, shape: Shape) -> dict[str, Size]:
        sizes = super().epilogue_sizes(shape)
        return sizes | {"bias": (shape.count, shape.n)} if self.epilogue.bias else sizes

    def has_axis(self, operand: str) -> bool:
        return not belongs_to_a(operand) and operand not in ("offsets", "out")

    def bytes_read(self, arguments: Sequence["Tensor"], shape: Shape) -> int:
        """An empty group's weights are never read."""
        weights = [x for x in arguments[1:] if x.dim() > 2 and len(x) == shape.count]
        unread = super().bytes_read(weights, shape) * list(self.rows(shape)).count(0) // shape.count
        return super().bytes_read(arguments, shape) - unread

    def multiply(
        self,
        a: "Tensor",
        b: "Tensor",
        shape: Shape,
        product: Callable[["Tensor", "Tensor"], "Tensor"] | None = None,
    ) -> "Tensor":
        import torch

        pairs = zip(a.split(list(self.rows(shape))), b, strict=True)
        return torch.cat([(product or torch.matmul)(*pair) for pair in pairs if len(pair[0])])

    def addends(self, operands: Operands, shape: Shape) -> Operands:
        addends = super().addends(operands, shape)
        if (bias := addends.get("bias")) is not None:
            addends["bias"] = bias.repeat_interleave(bias.new_tensor(self.rows(shape)).long(), 0)
        return addends

    def arranged(self, stored: Operands, shape: Shape) -> Operands:
        import torch

        ends = list(itertools.accumulate(self.rows(shape)))
        offsets = torch.tensor(ends, dtype=torch.int32, device=stored["a"].device)
        return super().arranged(stored, shape) | {"offsets": offsets}

    def spelt_out(self, shape: Shape) -> Shape:
        return shape.grouped(*self.rows(shape))

    def arrangements(self, shape: Shape) -> Iterator[Shape]:
        """The first keep the shape's own rows and count, for a kernel that takes no others."""
        step, others = self.row_step, (0,) * (shape.count - 1)
        yield shape.grouped(shape.m, *others)
        yield shape.grouped(*others, shape.m)
        if others and shape.m > step:
            yield shape.grouped(step, *others[1:], shape.m - step)
            yield replace(shape, skewed=True, groups=())
        for rows in _PROBED:
            # In steps of a large `align`, a few make a group long enough.
            yield shape.grouped(*(min(size, 1 + size % 3 + _TILE // step) * step for size in rows))

    def regrouped(self, shape: Shape) -> Shape | None:
        other = replace(shape, skewed=not shape.skewed, groups=())
        return other if list(self.rows(other)) != list(self.rows(shape)) else None

    def plainest(self, shape: Shape) -> Shape:
        whole = math.lcm(_TILE, self.row_step)
        return Shape(whole * self.probed_count, shape.n, shape.k, self.probed_count)

    def when_wrong(self, shape: Shape, works: Callable[[Shape], bool]) -> str:
        if not works(self.plainest(shape)):
            return ""
        rows, whole, step = self.rows(shape), math.lcm(_TILE, self.row_step), self.row_step
        is_ragged = any(size % whole for size in rows)
        # Each has one thing that whole, even groups lack, and counts only if these groups have it.
        trials = [
            ("its groups differ in size", len(set(rows)) > 1, (whole, 2 * whole, whole)),
            ("a group is empty", 0 in rows, (whole, 0, whole)),
            ("the first group is empty", not rows[0], (0, whole, whole)),
            ("the last group is empty", not rows[-1], (whole, whole, 0)),
            ("two empty groups are neighbours", 0 in rows, (whole, 0, 0, whole)),
            ("a group's rows do not fill its last tile", is_ragged, (whole + 3 * step,) * 3),
            ("a group has one row", 1 in rows, (whole, 1, whole)),
            ("a group is smaller than a tile", is_ragged, (3 * step,) * 3),
            (f"there are {len(rows)} groups", True, (whole,) * len(rows)),
        ]
        found = (
            words
            for words, applies, sizes in trials
            if applies and not works(shape.grouped(*sizes))
        )
        return next(found, f"its groups have {', '.join(map(str, rows))} rows")


OPERATION = Grouped
