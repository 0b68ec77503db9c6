"""Speed against error: each machine's kernels, at the newest point of each."""

from collections.abc import Mapping
from typing import Any

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.report import words
from gemmbench.report.computes import claim_text
from gemmbench.report.site.kernels import KernelNote
from gemmbench.report.site.line_data import measured_last, usual_first
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Curve


def tradeoffs(
    curves: list[Curve], changes: list[Change], notes: Mapping[str, KernelNote]
) -> list[dict[str, Any]]:
    """A machine that ran one precision has nothing to trade, so it is drawn only if all did."""
    # A kernel can be on several curves. The one that was measured last stands.
    current = sorted((curve for curve in curves if not curve.abandoned), key=measured_last)
    broken = {(id(c.curve), c.kernel) for c in changes if c.kind == "broke" and c.is_open}
    drawn: list[dict[str, Any]] = []
    for machine in dict.fromkeys(curve.machine for curve in curves):
        newest: dict[str, list[tuple[Point, Measurement]]] = {}
        for curve in (curve for curve in current if curve.machine == machine):
            for kernel in curve.kernels_run:
                unfit = notes[kernel].is_known_case or (id(curve), kernel) in broken
                newest[kernel] = [] if unfit else _newest(curve, kernel)
        if problems := _by_problem([pair for pairs in newest.values() for pair in pairs]):
            drawn.append({"machine": machine, "problems": problems})
    return [one for one in drawn if _claims(one["problems"][0]["kernels"]) > 1] or drawn


def _newest(curve: Curve, kernel: str) -> list[tuple[Point, Measurement]]:
    """None of a kernel that is wrong on any problem, since its speed on the rest is no offer."""
    found = [
        last
        for problem, series in curve.kernels[kernel].items()
        if not curve.has_dropped(kernel, problem)
        and (last := next((pair for pair in reversed(series) if pair[1].status != "skipped"), None))
    ]
    return [] if any(m.wrong for _, m in found) else found


def _by_problem(measured: list[tuple[Point, Measurement]]) -> list[dict[str, Any]]:
    rows: dict[str, list[dict[str, Any]]] = {}
    for point, m in measured:
        if m.error is not None and (speed := m.tflops):
            row = {
                "kernel": m.kernel,
                "point": str(point),
                "claim": claim_text(m.claim) or "unstated",
            }
            rows.setdefault(m.problem, []).append(
                row | {"error": m.error, "tflops": float(f"{speed:.3g}")}
            )
    fullest_first = sorted(rows, key=lambda p: (-_claims(rows[p]), usual_first(p)))
    return [
        {"problem": problem, "label": words.case_text(problem), "kernels": rows[problem]}
        for problem in fullest_first
        if len(rows[problem]) > 1
    ]


def _claims(rows: list[dict[str, Any]]) -> int:
    return len({row["claim"] for row in rows})
