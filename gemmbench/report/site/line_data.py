"""A curve as the page's scripts read it. history.js is the other end.

The reader chooses kernels, shapes and two releases in the browser, so every rule's threshold
and every believed step goes with the figures, and the scripts only compare.
"""

import base64
import json
import math
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gemmbench.model.history import curve_id
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.model.problem import Problem
from gemmbench.model.statistics import Estimate
from gemmbench.report import words
from gemmbench.report.site import links
from gemmbench.report.site.kernels import KernelNote
from gemmbench.report.site.marks import marks_of
from gemmbench.verdicts.accuracy import error_limit
from gemmbench.verdicts.bit_changes import bit_changes_of
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Curve, Series
from gemmbench.verdicts.slowdown import Evidence
from gemmbench.verdicts.steps import Step

_STEPS = 20_000  # to a factor of e, which keeps four digits. history.js undoes it
_MOST_BIT_CHANGES = 50  # for each kernel
_Steps = list[tuple[Change, Step]]


def _packed(value: Any) -> str:
    """Deflated, since a long history has millions of numbers."""
    text = json.dumps(value, allow_nan=False, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode(), level=4)).decode()


def stack_id(curve: Curve) -> str:
    """With the line's name, this says in a link which curve is meant."""
    return curve_id({**curve.stack, " machine": curve.machine})


def line_data(
    curve: Curve,
    changes: list[Change],
    notes: Mapping[str, KernelNote],
    yanked: Mapping[Point, str],
) -> dict[str, Any]:
    """`changes` are the curve's own, worst first."""
    order = {point: index for index, point in enumerate(curve.points)}
    findings = [change for change in changes if change.is_regression]
    numbers = {id(change): number for number, change in enumerate(findings)}
    steps: dict[tuple[str, str], _Steps] = defaultdict(list)
    for change in changes:
        for step in change.steps:
            steps[change.kernel, step.after.problem].append((change, step))
    bits = defaultdict(list)
    for one in reversed(bit_changes_of(curve)):
        bits[one.kernel].append(one)

    def kernel(name: str) -> dict[str, Any]:
        problems = curve.kernels[name]
        return {
            "name": name,
            "computes": notes[name].computes,
            "known": notes[name].is_known_case,
            "bits": list(map(words.bits_sentence, bits[name][:_MOST_BIT_CHANGES])),
            "cases": [
                _case(problems[problem], steps[name, problem], order, numbers)
                | {"dropped": curve.has_dropped(name, problem)}
                for problem in sorted(problems, key=usual_first)
                if any(m.status != "skipped" or m.undecided for _, m in problems[problem])
            ],
        }

    some = next(iter(curve.kernels[curve.kernels_run[0]].values()))
    return {
        "name": curve.line,
        "stack": stack_id(curve),
        "machine": curve.machine,
        "about": words.stack_text(curve.stack),
        "measured": measured_last(curve)[:10],
        "abandoned": curve.abandoned,
        "noun": "commit" if curve.points[0].commit else "release",
        "device": links.device_options(curve, some[-1][1]),
        "points": [
            {"name": p.release, "full": str(p), "subject": p.subject, "yanked": yanked.get(p)}
            for p in curve.points
        ],
        "findings": [
            {
                "id": change.id,
                "kind": change.kind,
                "before": order[change.before] if change.before else None,
                "sentence": words.sentence(change),
            }
            for change in findings
        ],
        "kernels": [_packed(kernel(name)) for name in curve.kernels_run],
    }


def _case(
    series: Series, steps: _Steps, order: Mapping[Point, int], numbers: Mapping[int, int]
) -> dict[str, Any]:
    """Each column has an item for each point, which is null where there is no such figure."""
    marks, newest = marks_of(series, steps, order), series[-1][1]
    ran = [(order[point], m) for point, m in series if m.status != "skipped"]
    times = {id(m): m.time for _, m in ran}

    def column(figure: Callable[[Measurement], Any]) -> list[Any]:
        values = [None] * len(order)
        for index, m in ran:
            values[index] = figure(m)
        return values

    def threshold(m: Measurement) -> float | None:
        time, controlled = times[id(m)], m.timer == "graph" and bool(m.control_samples)
        return (
            time and Evidence(m.timer != "clock", controlled=controlled, seconds=time[0]).threshold
        )

    return {
        "problem": newest.problem,
        "label": words.case_text(newest.problem),
        "calls": newest.calls,
        "workload": newest.workload,
        "peer": all(m.control_is_peer for _, m in ran),
        "state": marks.states,
        "finding": [numbers[id(change)] if change else None for change in marks.findings],
        "byProbe": [index for index, m in ran if m.wrong and _by_probe(m, marks.findings[index])],
        "error": column(lambda m: _logarithm(m.error)),
        "limit": column(lambda m: None if m.error is None else _logarithm(error_limit(m, m))),
        "budget": column(lambda m: _logarithm(m.errors.get("budget"))),
        "time": column(lambda m: _estimate(times[id(m)])),
        "ratio": column(lambda m: _estimate(m.ratio)),
        "control": column(lambda m: m.control),
        "timer": column(lambda m: m.timer),
        "threshold": column(threshold),
        "steps": list(_speed_steps(steps, order)),
        "paired": list(_paired(series, order)),
    }


def _by_probe(m: Measurement, finding: Change | None) -> bool:
    """The first release did not record it, but there the error is still that of a right answer."""
    if m.by_probe or not finding or m.status != "fail":
        return m.by_probe
    goods = (step.before for step in finding.steps if step.after.problem == m.problem)
    return any(good and m.error is not None and m.error == good.error for good in goods)


def _speed_steps(steps: _Steps, order: Mapping[Point, int]) -> Iterator[tuple[int, str, float]]:
    """Where its speed changed, how, and by what logarithm. A slowdown's end is a step too."""
    gains = {change.after for change, _ in steps if change.kind == "faster"}
    for change, step in steps:
        if change.of_speed:
            before, after = change.values(step)
            assert before and after
            yield order[change.after], change.kind, math.log(after / before)
            if change.is_regression and step.fixed_in and step.fixed_in not in gains:
                yield order[step.fixed_in], "faster", math.log(before / after)


def _paired(series: Series, order: Mapping[Point, int]) -> Iterator[dict[str, Any]]:
    if runs := [(point, one) for point, m in series for one in m.side_by_side]:
        by_name = {point.full_name: order[point] for point, _ in series}
        for point, one in runs:
            if one.against in by_name and one.speed != "unclear":
                points = by_name[one.against], order[point]
                seconds = one.old_seconds, one.new_seconds
                yield {"points": points, "seconds": seconds, "same": one.speed == "same"}


def measured_last(curve: Curve) -> str:
    series = (one for problems in curve.kernels.values() for one in problems.values())
    return max(m.measured_at for one in series for _, m in one)


def usual_first(text: str) -> tuple[bool, int]:
    """The largest problem on normal inputs is the one that people quote."""
    problem = Problem.parse(text)
    return problem.distribution != "normal", -problem.shape.flops


def _logarithm(value: float | None) -> int | str | None:
    """Whole numbers are several times quicker to write than floats, and pack smaller."""
    if value is None:
        return None
    return round(_STEPS * math.log(value)) if value > 0 else "zero"


def _estimate(estimate: Estimate | None) -> list[int] | None:
    return [round(_STEPS * math.log(value)) for value in estimate] if estimate else None
