"""What `check` found, for the terminal and as JSON."""

from collections import Counter
from typing import Any, NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.report import terminal, words
from gemmbench.verdicts.check import Verdict, verdict_of


class CheckResult(NamedTuple):
    stack: dict[str, Any]
    warnings: list[str]
    measurements: list[Measurement]

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.measurements)


def for_terminal(result: CheckResult) -> str:
    counts = Counter(m.status for m in result.measurements)
    expected = sum(m.wrong and m.as_intended for m in result.measurements)
    tally = {
        "passed": counts["pass"],
        "failed": counts["fail"] - expected,
        "wrong as expected": expected,
        "crashed": counts["crashed"],
        "skipped": counts["skipped"],
    }
    summary = ", ".join(f"{count} {word}" for word, count in tally.items() if count)
    table = terminal.check_report(result.measurements)
    return f"{words.stack_text(result.stack)}\n\n{table}\n\n{result.verdict}: {summary}"


def as_json(result: CheckResult) -> dict[str, Any]:
    return {
        "schema": 1,
        "verdict": result.verdict,
        "stack": result.stack,
        "warnings": result.warnings,
        "results": list(map(result_row, result.measurements)),
    }


def not_started_json(reason: str) -> dict[str, Any]:
    return {"schema": 1, "verdict": "inconclusive", "reason": reason, "results": []}


def result_row(m: Measurement) -> dict[str, Any]:
    return {
        "kernel": m.kernel,
        "shape": list(m.shape),
        "problem": m.problem,
        "status": m.status,
        "reason": m.reason,
        "fault": m.fault,
        "expected_wrong": m.expected_wrong,
        "claim": m.claim,
        "bits": m.bits,
        "rounding": m.rounding,
        "seconds": m.time and m.time.value,
        "tflops": m.tflops,
        "ratio": m.ratio and m.ratio.value,
        "errors": m.errors,
        "timer": m.timer,
        "control": m.control,
        "launches": m.launches,
        "not_probed": m.not_probed,
        "log": m.log,
    }
