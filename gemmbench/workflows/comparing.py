"""Comparing two stacks, from starting their workers to the verdict. `bisect` uses it too."""

import contextlib
from collections.abc import Callable, Sequence

from gemmbench.model.measurement import Case
from gemmbench.model.spec import Spec
from gemmbench.report.comparison import Comparison
from gemmbench.stacks import lines
from gemmbench.stacks.differences import Differences, Loaded, differences
from gemmbench.stacks.stack import Stack, choose_device
from gemmbench.support.errors import BrokenStack, UsageError
from gemmbench.support.progress import say
from gemmbench.verdicts.compare import Row, row_of, row_so_far, worst_first
from gemmbench.verdicts.speed import SpeedThreshold
from gemmbench.worker.client import Options
from gemmbench.worker.runner import Runner
from gemmbench.workflows.context import Context
from gemmbench.workflows.launched_code import read_changed
from gemmbench.workflows.paired import PairedRun, PairedWorkers
from gemmbench.workflows.request import require_device

Named = tuple[str, Stack]
# Called once both workers have started, which is long before the verdict.
OnStart = Callable[[Loaded, Loaded, Differences], None]


class DoesNotImport(UsageError):
    """The kernels file imports on one side only."""

    def __init__(self, message: str, *, on_new: bool) -> None:
        super().__init__(message)
        self.on_new = on_new


class Interrupted(KeyboardInterrupt):
    """With what had been found. A caller that has no use for that just stops."""

    def __init__(self, so_far: Comparison) -> None:
        super().__init__()
        self.so_far = so_far


def options_for(context: Context, *stacks: Stack) -> Options:
    request, libraries = context.request, set[str]().union(*(s.libraries for s in stacks))
    device = choose_device(request.device, libraries.pop() if len(libraries) == 1 else None)
    require_device(device)
    return Options(device, request.kernels_file, request.timeout, request.seed, request.quick)


def compare_stacks(
    context: Context,
    sides: tuple[Named, Named],
    *,
    threshold: float | None = None,
    cases: Sequence[Case] = (),
    on_start: OnStart | None = None,
    on_cases: Callable[[Sequence[Case], Options], None] = lambda cases, options: None,
    timed_if: Callable[[list[Row]], bool] = lambda rows: True,
) -> Comparison:
    options = options_for(context, *(stack for _, stack in sides))
    with contextlib.ExitStack() as running:
        old, new = (running.enter_context(Runner(stack, options)) for _, stack in sides)
        first, second = _loaded((sides[0][0], old), (sides[1][0], new))
        found = differences(first, second)
        if on_start:
            on_start(first, second, found)
        specs = list({spec.name: spec for spec in (*old.specs, *new.specs)}.values())
        cases = cases or _affected(context, specs, options, found.changed)
        on_cases(cases, options)
        named = {(case.spec.name, str(case.problem)): case for case in cases}
        coverage = context.coverage(specs, options.device)
        workers = PairedWorkers(old, new)
        paired = list(map(PairedRun.of, cases))

        def limit() -> SpeedThreshold:
            return SpeedThreshold.of(options.device, threshold, sum(p.can_be_timed for p in paired))

        def comparison(row: Callable[..., Row]) -> Comparison:
            held_to = limit()
            rows = [row(p.old, p.new, p.runs, held_to, found.changed) for p in paired]
            return Comparison(first, second, found, sorted(rows, key=worst_first), named, coverage)

        try:
            workers.judge(paired)
            if timed_if(comparison(row_of).rows):
                workers.time(paired, limit())
            read_changed(old, new, comparison(row_of).rows, named)
            running.close()  # which takes a while on a GPU
        except KeyboardInterrupt:
            raise Interrupted(comparison(row_so_far)) from None
    return comparison(row_of)


def _loaded(*sides: tuple[str, Runner]) -> list[Loaded]:
    loaded, failures = [], {}
    for index, (name, runner) in enumerate(sides):
        try:
            said = runner.introduction
            loaded.append(Loaded(name, runner.stack, runner.loaded, said.details, said.triton_pin))
        except UsageError as error:
            failures[index] = f"On {name}, {error}"
        except BrokenStack as error:
            raise BrokenStack(f"on {name}, {error}") from None
    if len(failures) == len(sides):
        raise UsageError(failures[1])
    for index, message in failures.items():
        raise DoesNotImport(message, on_new=index == 1)
    return loaded


def _affected(
    context: Context, specs: list[Spec], options: Options, changed: set[str] | None
) -> list[Case]:
    """Users' kernels all run, since what they really use is seen only then."""
    cases = context.cases(specs, options.device)
    if changed is None or options.kernels_file or changed - set(lines.names()):
        return cases
    affected = [library for name in changed for library in lines.get(name).affects]
    kept = [case for case in cases if case.spec.may_use(*affected)]
    if not kept:
        say(f"None of those kernels uses {' or '.join(sorted(changed))}.")
    return kept or cases
