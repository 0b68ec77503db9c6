"""`gemmbench check`: is each kernel as accurate as it claims, on this stack?"""

import os

from gemmbench.model.measurement import Case, Measurement, Outcome, with_probes
from gemmbench.report.check import CheckResult
from gemmbench.stacks.stack import PRECISION_VARIABLES
from gemmbench.support.progress import say
from gemmbench.worker.runner import Runner
from gemmbench.workflows.request import Request

_INDEX_LIMIT = 2**31  # past this many elements, a 32-bit index wraps


def check(request: Request, *, huge: bool) -> CheckResult:
    warnings = [
        f"{name}={os.environ[name]} is set, and changes precision silently: {effect}."
        for name, effect in PRECISION_VARIABLES.items()
        if name in os.environ
    ]
    for warning in warnings:
        say(f"Warning: {warning}")
    with request.runner() as runner:
        cases = request.cases(runner.specs)
        measurements = _judge(runner, cases, request.chosen_device, _INDEX_LIMIT if huge else None)
        return CheckResult(runner.loaded, warnings, measurements)


def _judge(
    runner: Runner, cases: list[Case], device: str, index_limit: int | None
) -> list[Measurement]:
    runnable = [case for case in cases if not case.spec.why_not(case.problem.shape, device)]
    runner.compile(runnable)
    probes = runner.probe_cases(cases, index_limit)
    # Each crash costs a new worker, and each hang a timeout, so one is enough for a kernel.
    crashed = {name: outcome for name, outcome in probes.items() if outcome.status == "crashed"}
    lost = {case: crashed[case.spec.name] for case in runnable if case.spec.name in crashed}
    measured = iter(runner.measure([case for case in cases if case not in lost], thorough=True))
    return [
        Measurement.of(case, lost[case])
        if case in lost
        else with_probes(next(measured), probes.get(case.spec.name, Outcome()))
        for case in cases
    ]
