"""`gemmbench compare`: is going from one stack to another safe?"""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gemmbench.report.comparison import Comparison, NotCompared
from gemmbench.report.launched_code import assembler_to_hold
from gemmbench.stacks import listings
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.sides import WORK_TREE, Side
from gemmbench.support.errors import BrokenStack, NoSuchRelease, Unavailable, UsageError
from gemmbench.support.files import may_be_a_stream
from gemmbench.verdicts.acceptance import rulings_on
from gemmbench.workflows.accepted import reported
from gemmbench.workflows.accepted.crossing import between_sides
from gemmbench.workflows.accepted.register import Register
from gemmbench.workflows.comparing import DoesNotImport, Interrupted, OnStart, compare_stacks
from gemmbench.workflows.context import Context
from gemmbench.workflows.rerun import rerun_command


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


def compare_as_a_gate(
    context: Context,
    sides: tuple[Side, Side],
    options: Sequence[str],
    *,
    threshold: float | None,
    on_start: OnStart,
) -> Comparison | NotCompared:
    """With what the suite has accepted. `options` are those that a second run would need."""
    register = context.config and Register(context.config, context.catalog)
    command = rerun_command(context.catalog, sides, options)

    def ruled(result: Comparison) -> Comparison:
        between = between_sides(result.old, result.new, result.differences)
        result = replace(result, between=between, command=command)
        old, new = result.old, result.new
        if held := assembler_to_hold(old.name, new.name, old.record, new.record):
            holding = rerun_command(context.catalog, sides, options, [shlex.quote(held)])
            result = replace(result, command_on_one_assembler=holding)
        if register and (ids := [row.id for row in result.failing]):
            rulings = rulings_on(result.rows, register.crossed(between, ids), register.every)
            result = replace(result, rulings=rulings)
        reported.remember(result.acceptable)
        return result

    try:
        result = compare(context, *sides, threshold=threshold, on_start=on_start)
    except Interrupted as interrupted:
        raise Interrupted(ruled(interrupted.so_far)) from None
    return ruled(result) if isinstance(result, Comparison) else result


def with_listings(result: Comparison, reports: Sequence[Path]) -> Comparison:
    """Saves them beside the first report that is a file. With none, they stay in the cache."""
    launched = [code for row in result.rows for code in (*row.old.code, *row.new.code)]
    files = [path for path in reports if not may_be_a_stream(path)]
    if not files:
        return replace(result, listings=cache_dir(listings.FOLDER)) if launched else result
    folder = files[0].with_name(f"{files[0].stem}-{listings.FOLDER}")
    return replace(result, listings=folder) if listings.copy(launched, folder) else result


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
