"""`gemmbench compare`: is going from one stack to another safe?"""

from collections.abc import Sequence
from pathlib import Path

from gemmbench.report import comparison as report
from gemmbench.report import markdown
from gemmbench.stacks.differences import Differences, Loaded
from gemmbench.stacks.sides import WORK_TREE, Side
from gemmbench.support.errors import BrokenStack, NoSuchRelease, Unavailable, UsageError
from gemmbench.support.files import require_writable, write_json, write_output
from gemmbench.support.progress import plain
from gemmbench.workflows.comparing import DoesNotImport, compare_stacks
from gemmbench.workflows.context import context_of
from gemmbench.workflows.request import Request

_EXIT_CODES = {"safe": 0, "regressed": 1, "inconclusive": 3}


def compare(
    request: Request,
    old: str,
    new: str | None,
    *,
    requirements: Sequence[str],
    threshold: float | None,
    comment: Path | None,
) -> int:
    if comment:
        require_writable(comment, "--markdown")
    context = context_of(request)
    sides = [Side.parse(old, context.catalog)]
    if new is None and not any(point.commit for point in sides[0].points):
        raise UsageError("Name the new side too. Only a revision is held against the work tree.")
    sides.append(Side.parse(WORK_TREE if new is None else new, context.catalog))
    for side in sides:
        side.requirements += requirements

    def open_report(first: Loaded, second: Loaded, found: Differences) -> None:
        print(report.opening(first, second, found), end="\n\n", flush=True)

    try:
        first, second = ((side.name, side.stack(context.catalog)) for side in sides)
        result = compare_stacks(context, (first, second), threshold=threshold, on_start=open_report)
    except NoSuchRelease:
        raise
    except (DoesNotImport, Unavailable, BrokenStack) as error:
        broke = isinstance(error, DoesNotImport) and error.on_new
        verdict = "regressed" if broke else "inconclusive"
        print(plain(f"{verdict}: {error}"))
        fields = {"schema": 1, "verdict": verdict, "reason": str(error), "results": []}
        text = f"## gemmbench: {verdict}\n\n{markdown.escape(str(error))}\n"
    else:
        verdict = result.verdict[0]
        print(report.for_terminal(result, request.counts))
        fields, text = (
            report.as_json(result, request.counts),
            report.as_markdown(result, request.counts),
        )
    if request.json:
        write_json(request.json, fields)
    if comment:
        write_output(comment, text)
    return _EXIT_CODES[verdict]
