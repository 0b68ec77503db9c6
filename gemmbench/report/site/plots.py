"""The numbers that graphs.js draws."""

import base64
import json
import math
import zlib
from collections import Counter
from typing import Any

from gemmbench.model.measurement import Measurement
from gemmbench.model.problem import Problem
from gemmbench.model.statistics import Estimate
from gemmbench.verdicts.history import Curve, Series

_STEPS = 20_000  # to a factor of e, which keeps four digits. page.js undoes it


def packed(value: Any) -> str:
    """Deflated, since a long history has millions of numbers, and unpacked only when drawn."""
    text = json.dumps(value, allow_nan=False, separators=(",", ":"))
    return base64.b64encode(zlib.compress(text.encode(), level=4)).decode()


def point_names(curve: Curve) -> list[list[str]]:
    return [[point.release, point.subject] for point in curve.points]


def kernel_history(curve: Curve, kernel: str) -> list[dict[str, Any]]:
    """For each problem that ran, columns that are null where a point has no such figure."""
    order = {point: index for index, point in enumerate(curve.points)}

    def columns(problem: str, series: Series) -> dict[str, Any]:
        ran = [m for _, m in series]
        return {
            "problem": problem,
            "point": [order[point] for point, _ in series],
            "status": [m.status for m in ran],
            "by_probe": [row for row, m in enumerate(ran) if m.by_probe],
            "control": [m.control for m in ran],
            "control_is_peer": all(m.control_is_peer for m in ran),
            "error": [_logarithm(m.error) for m in ran],
            "budget": [_logarithm(m.errors.get("budget")) for m in ran],
            "time": [_estimate(m.time) for m in ran],
            "ratio": [_estimate(m.ratio) for m in ran],
        }

    ran = {
        problem: [(point, m) for point, m in series if m.status != "skipped"]
        for problem, series in curve.kernels[kernel].items()
    }
    return [columns(problem, ran[problem]) for problem in _usual_first(ran) if ran[problem]]


def tradeoff(curves: list[Curve]) -> list[dict[str, Any]]:
    """One machine's kernels, each at its newest point, if it is right there. By problem."""
    newest: dict[tuple[str, str], tuple[str, Measurement]] = {}
    # A kernel can be on several curves. The one that was measured last stands.
    for curve in sorted(curves, key=measured_last):
        for kernel, problems in curve.kernels.items():
            for problem, series in problems.items():
                if last := next(((p, m) for p, m in series[::-1] if m.status != "skipped"), None):
                    newest[problem, kernel] = str(last[0]), last[1]
    rows: dict[str, list[dict[str, Any]]] = {}
    for (problem, kernel), (point, m) in sorted(newest.items()):
        if m.status == "pass" and m.error and (speed := m.tflops):
            row = {"kernel": kernel, "point": point, "claim": m.claim or "unstated"}
            rows.setdefault(problem, []).append(
                row | {"error": m.error, "tflops": float(f"{speed:.4g}")}
            )
    claims = Counter({problem: len({row["claim"] for row in rows[problem]}) for problem in rows})
    fullest_first = sorted(_usual_first(rows), key=lambda problem: -claims[problem])
    return [{"problem": p, "kernels": rows[p]} for p in fullest_first if len(rows[p]) > 1]


def measured_last(curve: Curve) -> str:
    series = (one for problems in curve.kernels.values() for one in problems.values())
    return max(m.measured_at for one in series for _, m in one)


def _usual_first(problems: dict[str, Any]) -> list[str]:
    """The largest problem on normal inputs is the one that people quote."""

    def order(text: str) -> tuple[bool, int]:
        problem = Problem.parse(text)
        return problem.distribution != "normal", -problem.shape.flops

    return sorted(problems, key=order)


def _logarithm(value: float | None) -> int | str | None:
    """Whole numbers are several times quicker to write than floats, and pack smaller."""
    if value is None:
        return None
    return round(_STEPS * math.log(value)) if value > 0 else "zero"


def _estimate(estimate: Estimate | None) -> list[int] | None:
    return [round(_STEPS * math.log(value)) for value in estimate] if estimate else None
