"""`gemmbench bisect`: at which point between two did a case change?"""

import shlex
from dataclasses import replace
from pathlib import Path

from gemmbench.model.point import Point
from gemmbench.report import comparison, terminal
from gemmbench.support.errors import BrokenStack, Unavailable
from gemmbench.support.files import write_json
from gemmbench.support.progress import plain, say
from gemmbench.verdicts.followed import OPPOSITE, Followed, changes_in
from gemmbench.workflows.bisect import evidence
from gemmbench.workflows.bisect.journal import Journal
from gemmbench.workflows.bisect.result import Result
from gemmbench.workflows.bisect.route import Route
from gemmbench.workflows.bisect.trials import Trials
from gemmbench.workflows.bisect.walk import Boundary, Walk
from gemmbench.workflows.comparing import Comparison, DoesNotImport, compare_stacks, options_for
from gemmbench.workflows.context import Context, context_of
from gemmbench.workflows.request import Request

_CLOSING_TRIES_IF_FLAKY = 10


def bisect(request: Request, old: str, new: str, output: Path, threshold: float | None) -> int:
    evidence.require_replaceable(output)
    context = context_of(request)
    first, last = map(context.catalog.point, (old, new))
    route = Route.between(context.catalog, first, last)
    if not first.commit and first > last:
        say(f"{last} is the older release, so the search starts there.")
        first, last = last, first
    if first == last:
        return _nothing(request, f"Both ends are {first}, so there is no change to find.", 0)
    try:
        ends = _compare(context, route, first, last, threshold)
    except (DoesNotImport, Unavailable, BrokenStack) as reason:
        return _nothing(request, f"An end cannot be measured, so choose another. {reason}", 2)
    if not (changes := changes_in(ends.rows)):
        return _nothing(request, _why_they_agree(ends, request, old, new), 2)

    followed = changes[0]
    case, options = ends.case_of(followed.row), options_for(context, ends.old.stack, ends.new.stack)
    which = f", which changed most of {len(changes)}" * (len(changes) > 1)
    print(
        plain(f"Following {case.name}{which}. {comparison.sentence(followed.row)}"),
        flush=True,
    )
    kernels = options.kernels_file and options.kernels_file.read_bytes()
    build = route.repository and route.repository.build
    journal = Journal(
        first.hash, last.hash, build, case.key, followed.kind, kernels, ends.old.record
    )
    if journal.marks:
        say(f"Resuming, with {len(journal.marks)} points already measured.")
    walk = Walk(Trials(case, followed, options, ends.old.stack, threshold), journal)
    result = _confirmed(context, walk, walk.find(route))
    journal.finish()

    print(plain("\n".join(map(terminal.paragraph, [result.headline, *result.details]))))
    if request.json:
        write_json(request.json, result.as_json())
    if result.confirmed:
        evidence.write(output, result, context, options)
        print(f"To report it upstream, attach {output}/")
    return 0 if result.found else 3


def _compare(
    context: Context, route: Route, old: Point, new: Point, threshold: float | None
) -> Comparison:
    """Timing is left for last, and for when accuracy did not change."""
    sides = (str(old), route.stack(old)), (str(new), route.stack(new))
    return compare_stacks(
        context, sides, threshold=threshold, timed_if=lambda rows: not changes_in(rows)
    )


def _confirmed(context: Context, walk: Walk, boundary: Boundary) -> Result:
    trials, route = walk.trials, boundary.route
    kind = OPPOSITE[trials.followed.kind] if boundary.backwards else trials.followed.kind
    old, new = ((str(point), route.stack(point)) for point in (boundary.before, boundary.after))
    on_device = replace(context, request=replace(context.request, device=trials.options.device))
    for _ in range(_CLOSING_TRIES_IF_FLAKY if walk.flaky else 1):
        closing = compare_stacks(
            *(on_device, (old, new)),
            threshold=trials.threshold,
            cases=[trials.case],
            timed_if=lambda _: trials.followed.of_speed,
        )
        if confirmed := changes_in(closing.rows) == [Followed(closing.rows[0], kind)]:
            break
    return Result(kind, boundary, closing, confirmed, walk.flaky, walk.tried)


def _why_they_agree(ends: Comparison, request: Request, old: str, new: str) -> str:
    verdict, reason = ends.verdict
    if any(row.untouched for row in ends.rows) and not any(row.counts for row in ends.rows):
        hint = (
            "The kernels file is read as it is now, and only what it imports comes from each point."
        )
        return f"The ends agree: {reason}. {hint} For the whole history, use gemmbench track."
    if not any(row.counts for row in ends.rows):
        skips = (seen.reason for row in ends.rows for seen in (row.new, row.old))
        return f"No case ran on both ends: {next(filter(None, skips), 'none was chosen')}."
    span = [f"{old}..{new}", *(["--repo", request.repo] if request.repo else [])]
    span += ["--kernels", str(request.kernels_file)] if request.kernels_file else []
    doubt = f", as far as can be told: {reason}" if verdict != "safe" else ""
    if wrong := {row.new.kernel for row in ends.rows if row.old.wrong and not row.new.as_intended}:
        doubt = f", and both are wrong in {terminal.names(sorted(wrong))}"
    return (
        f"The ends agree{doubt}. A fault can come and go between them, "
        f"which this would show: gemmbench track {shlex.join(span)}"
    )


def _nothing(request: Request, reason: str, steps: int) -> int:
    print(plain(reason))
    if request.json:
        empty = dict.fromkeys(("change", "before", "after"))
        write_json(
            request.json, {"schema": 1, "found": False, **empty, "steps": steps, "reason": reason}
        )
    return 3
