"""Running one probe over many shapes or layouts."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from gemmbench.judge import compiled
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.problem import Shape
from gemmbench.support.errors import Unsupported

_T = TypeVar("_T")
_MOST_COMPILATIONS = 3  # in one sweep, since each can take torch.compile ten seconds


def while_affordable(items: Iterable[_T]) -> Iterator[_T]:
    before = compiled.compilations()
    for item in items:
        if compiled.compilations() - before >= _MOST_COMPILATIONS:
            raise Unsupported("only in part, since torch.compile compiles for each shape or layout")
        yield item


def on_each(
    tested: KernelUnderTest,
    shapes: Iterable[Shape | tuple[int, int, int]],
    probe: Callable[[KernelUnderTest, Shape], object],
) -> None:
    """Raises Unsupported if it could run on none of them."""
    fitted, reasons = list(dict.fromkeys(map(tested.fitted, shapes))), []
    for shape in while_affordable(fitted):
        try:
            # Asked first, since making a trial can cost more than running it.
            if reason := tested.spec.why_not(shape, tested.device):
                raise Unsupported(reason)
            probe(tested, shape)
        except Unsupported as declined:
            reasons.append(str(declined))
    if len(reasons) == len(fitted):
        raise Unsupported(reasons[0])
