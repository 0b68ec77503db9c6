"""Finding what about a shape makes a kernel go wrong, by trying the shapes around it."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

from gemmbench.judge import compiled
from gemmbench.model.problem import Shape
from gemmbench.ops.base.operation import Operation
from gemmbench.support.errors import Unsupported

_LARGEST_TILE = 256
Works = Callable[[Shape], bool]  # whether the kernel indexes rightly at a shape


class Edge(NamedTuple):
    when: str  # finishes "it is wrong when ..."
    is_a_tail: bool = False  # whole tiles are right, and more than one partial tile is wrong
    kind: str = "edge"


def arrangement(operation: Operation, shape: Shape, works: Works) -> Edge | None:
    """If only some counts of batches, or some groups, go wrong."""
    with contextlib.suppress(Unsupported):
        if shape.count and not compiled.compilations() and not works(shape):
            when = operation.when_wrong(shape, works)
            return Edge(when, kind=operation.leading_axis) if when else None
    return None


def ragged_edge(operation: Operation, shape: Shape, works: Works) -> Edge | None:
    """If only ragged sizes go wrong: which dimension, and of what it must be a multiple."""
    whole = operation.plainest(shape.rounded_up((_LARGEST_TILE,) * 3))
    with contextlib.suppress(Unsupported):
        # Each shape would cost a compiled function a compilation, and get other code.
        if whole == shape or compiled.compilations() or works(shape) or not works(whole):
            return None
        for axis, size in zip("mnk", shape, strict=True):
            if works(whole.resized(**{axis: size})):
                continue
            if size == 1 and works(whole.resized(**{axis: _LARGEST_TILE + 1})):
                return Edge(f"{axis.upper()} is 1")
            for tile in (2**power for power in range(1, _LARGEST_TILE.bit_length())):
                # Odd multiples, so that no larger tile divides them too. One alone could be luck.
                # They lie on both sides, since a fault may belong to only a range of sizes.
                above = (-(-size // tile) | 1) * tile
                below = max(above - 2 * tile, tile)
                multiples = (above, below, above + 2 * tile, 2 * _LARGEST_TILE + tile)
                if size % tile and all(works(whole.resized(**{axis: n})) for n in multiples):
                    if all(works(whole.resized(**{axis: size + n * tile})) for n in (1, 2)):
                        break
                    return Edge(f"{axis.upper()} is not a multiple of {tile}", is_a_tail=True)
            return Edge(f"{axis.upper()} is {size}, and not when it is {getattr(whole, axis)}")
        return Edge("several dimensions are ragged at once")
    return None
