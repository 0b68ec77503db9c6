"""`gemmbench compare`: is going from one stack to another safe?"""

from collections.abc import Sequence

from gemmbench.report.comparison import Comparison, NotCompared
from gemmbench.stacks.sides import WORK_TREE, Side
from gemmbench.support.errors import BrokenStack, NoSuchRelease, Unavailable, UsageError
from gemmbench.workflows.comparing import DoesNotImport, OnStart, compare_stacks
from gemmbench.workflows.context import Context


def sides_of(
    context: Context, old: str, new: str | None, requirements: Sequence[str]
) -> tuple[Side, Side]:
    first = Side.parse(old, context.catalog)
    if new is None and not any(point.commit for point in first.points):
        raise UsageError("Name the new side too. Only a revision is held against the work tree.")
    second = Side.parse(WORK_TREE if new is None else new, context.catalog)
    for side in (first, second):
        side.requirements += requirements
    return first, second


def compare(
    context: Context,
    old: Side,
    new: Side,
    *,
    threshold: float | None = None,
    on_start: OnStart | None = None,
) -> Comparison | NotCompared:
    try:
        first, second = ((side.name, side.stack(context.catalog)) for side in (old, new))
        return compare_stacks(context, (first, second), threshold=threshold, on_start=on_start)
    except NoSuchRelease:
        raise  # a mistyped release is a wrong call, and no verdict
    except (DoesNotImport, Unavailable, BrokenStack) as error:
        broke = isinstance(error, DoesNotImport) and error.on_new
        return NotCompared(("regressed" if broke else "inconclusive", str(error)))
