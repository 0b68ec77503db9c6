"""`gemmbench bisect`: at which point between two did a case change?"""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace

from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.report import coverage
from gemmbench.report.bisect import Bisection, Boundary, NoSearch, why_ends_agree
from gemmbench.report.comparison import Comparison
from gemmbench.support.errors import BrokenStack, Unavailable
from gemmbench.support.progress import say
from gemmbench.verdicts import search
from gemmbench.verdicts.compare import Row
from gemmbench.verdicts.followed import OPPOSITE, Followed, changes_in
from gemmbench.worker.client import Options
from gemmbench.workflows.bisect.journal import Journal
from gemmbench.workflows.bisect.lookahead import LookAhead
from gemmbench.workflows.bisect.route import Route
from gemmbench.workflows.bisect.trials import Trials
from gemmbench.workflows.bisect.walk import Bracket, Walk
from gemmbench.workflows.comparing import DoesNotImport, compare_stacks, options_for
from gemmbench.workflows.context import Context

_CLOSING_TRIES_IF_FLAKY = 10  # a fault that shows half the time is then missed once in a thousand


def bisect(
    context: Context,
    first: Point,
    last: Point,
    *,
    threshold: float | None = None,
    on_start: Callable[[Row, int], None] | None = None,
) -> Bisection | NoSearch:
    """`on_start` is told which row of the ends is followed, and how many rows changed."""
    route = Route.between(context.catalog, first, last)
    if not first.commit and first > last:
        say(f"{last} is the older release, so the search starts there.")
        first, last = last, first
    if first == last:
        return NoSearch(f"Both ends are {first}, so there is no change to find.", steps=0)
    with LookAhead() as ahead:
        return _search(context, route, ahead, threshold, on_start)


def _search(
    context: Context,
    route: Route,
    ahead: LookAhead,
    threshold: float | None,
    on_start: Callable[[Row, int], None] | None,
) -> Bisection | NoSearch:
    first, last = route.points[0], route.points[-1]
    try:
        ends = _compare_ends(context, route, ahead, threshold)
    except (DoesNotImport, Unavailable) as reason:
        return NoSearch(f"An end cannot be measured, so choose another. {reason}", steps=2)
    except BrokenStack as reason:  # which may be the host's fault, as when the GPU is full
        return NoSearch(f"An end cannot be measured. {reason}", steps=2)
    for note in coverage.sentences(ends.coverage):
        say(note)
    if not (changes := changes_in(ends.rows)):
        return NoSearch(why_ends_agree(ends, _track_arguments(context, first, last)), steps=2)

    followed = changes[0]
    if on_start:
        on_start(followed.row, len(changes))
    case, options = ends.case_of(followed.row), options_for(context, ends.old.stack, ends.new.stack)
    kernels = options.kernels_file and options.kernels_file.read_bytes()
    build = route.repository and route.repository.build
    journal = Journal(
        first.hash,
        last.hash,
        build,
        case.key,
        followed.kind,
        kernels,
        ends.old.record,
        options.quick,
    )
    if journal.marks:
        say(f"Resuming, with {len(journal.marks)} points already measured.")
    trials = Trials(case, followed, options, ends.old.stack, threshold, ahead)
    # A user's kernel compiles only by running, which must not happen beside a timing.
    compiled = [] if options.kernels_file and followed.of_speed else [case]
    ahead.compile_for(compiled, options, probed=trials.probed)
    walk = Walk(trials, journal, ahead)
    result = _confirmed(context, walk, walk.find(route))
    journal.finish()
    return result


def _compare_ends(
    context: Context, route: Route, ahead: LookAhead, threshold: float | None
) -> Comparison:
    """Timing is left for last, and for when accuracy did not change."""
    ends = [route.points[0], route.points[-1]]
    ahead.want(route, ends)
    old, new = ahead.stacks(route, *ends)
    marks: search.Marks = {0: "good", len(route.points) - 1: "bad"}

    def look_ahead(cases: Sequence[Case], options: Options) -> None:
        if not options.kernels_file:
            ahead.compile_for(cases, options, probed=False)
        likely = search.likely_points(marks, ahead.room(route))
        ahead.want(route, ends, [route.points[index] for index in likely])

    with contextlib.ExitStack() as timing:

        def timed_if(rows: list[Row]) -> bool:
            if timed := not changes_in(rows):
                timing.enter_context(ahead.paused())
            return timed

        sides = (str(ends[0]), old), (str(ends[1]), new)
        return compare_stacks(
            context, sides, threshold=threshold, on_cases=look_ahead, timed_if=timed_if
        )


def _confirmed(context: Context, walk: Walk, found: Bracket) -> Bisection:
    trials, route = walk.trials, found.route
    kind = OPPOSITE[trials.followed.kind] if found.backwards else trials.followed.kind
    pair = [found.before, found.after]
    walk.ahead.want(route, [])
    walk.ahead.start_workers([])
    old, new = zip(map(str, pair), walk.ahead.stacks(route, *pair), strict=True)
    on_device = replace(context, request=replace(context.request, device=trials.options.device))
    for _ in range(_CLOSING_TRIES_IF_FLAKY if walk.flaky else 1):
        closing = compare_stacks(
            on_device,
            (old, new),
            threshold=trials.threshold,
            cases=[trials.case],
            timed_if=lambda _: trials.followed.of_speed,
        )
        if confirmed := changes_in(closing.rows) == [Followed(closing.rows[0], kind)]:
            break
    boundary = Boundary(found.before, found.after, found.hidden, found.through)
    files = route.repository.changed_files(found.before, found.after) if route.repository else []
    return Bisection(
        kind, boundary, closing, confirmed, walk.flaky, walk.tried, files, trials.options
    )


def _track_arguments(context: Context, first: Point, last: Point) -> list[str]:
    request = context.request
    arguments = [f"{first}..{last}"]
    arguments += ["--repo", request.repo] if request.repo else []
    arguments += request.workload.arguments if request.workload else ()
    return arguments + (["--kernels", str(request.kernels_file)] if request.kernels_file else [])
