"""`gemmbench check`: is each kernel as accurate as it claims, on this stack?"""

import os
from collections import Counter
from dataclasses import asdict
from typing import Any

from gemmbench.model.measurement import Case, Measurement, Outcome, with_probes
from gemmbench.report import terminal, words
from gemmbench.stacks.stack import PRECISION_VARIABLES
from gemmbench.support.files import write_json
from gemmbench.support.progress import say
from gemmbench.verdicts.check import verdict_of
from gemmbench.worker.runner import Runner
from gemmbench.workflows.request import Request

_INDEX_LIMIT = 2**31
_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


def check(request: Request, *, huge: bool) -> int:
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
        stack = runner.loaded
    verdict, counts = verdict_of(measurements), Counter(m.status for m in measurements)
    expected = sum(m.wrong and m.as_intended for m in measurements)
    tally = {
        **{"passed": counts["pass"], "failed": counts["fail"] - expected},
        **{
            "wrong as expected": expected,
            "crashed": counts["crashed"],
            "skipped": counts["skipped"],
        },
    }
    print(words.stack_text(stack), terminal.check_report(measurements), sep="\n\n", end="\n\n")
    print(f"{verdict}: {', '.join(f'{count} {word}' for word, count in tally.items() if count)}")
    if request.json:
        rows = list(map(result_row, measurements))
        report = {"schema": 1, "verdict": verdict, "stack": stack, "warnings": warnings}
        write_json(request.json, {**report, "results": rows})
    return _EXIT_CODES[verdict]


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


def result_row(m: Measurement) -> dict[str, Any]:
    row = asdict(m)
    shown = ("problem", "status", "reason", "fault", "expected_wrong", "claim", "bits", "rounding")
    details = ("errors", "timer", "control", "launches", "not_probed", "log")
    return {
        **{"kernel": m.kernel, "shape": list(m.shape)},
        **{key: row[key] for key in shown},
        **{"seconds": m.time and m.time.value, "tflops": m.tflops},
        "ratio": m.ratio and m.ratio.value,
        **{key: row[key] for key in details},
    }
