"""What `check` found, for the terminal and as JSON."""

from collections import Counter
from typing import Any, NamedTuple

from gemmbench.model.measurement import ConfigOutcome, Measurement
from gemmbench.model.replay import Coverage
from gemmbench.report import coverage, terminal, words
from gemmbench.support.progress import plain
from gemmbench.verdicts.check import Verdict, verdict_of
from gemmbench.verdicts.totals import Total, total_of, totals_by_kernel


class CheckResult(NamedTuple):
    stack: dict[str, Any]
    warnings: list[str]
    measurements: list[Measurement]
    configs: dict[str, list[ConfigOutcome]]  # by kernel, with --all-configs
    coverage: Coverage = Coverage()

    @property
    def total(self) -> Total | None:
        """Only replays have one: several kernels may each run the same product."""
        return total_of(self.measurements) if self.coverage.replayed else None

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.measurements)


def for_terminal(result: CheckResult) -> str:
    counts = Counter(m.status for m in result.measurements)
    expected = sum(m.wrong and m.as_intended for m in result.measurements)
    undecided = sum(m.undecided for m in result.measurements)
    tally = {
        "passed": counts["pass"],
        "failed": counts["fail"] - expected,
        "wrong as expected": expected,
        "crashed": counts["crashed"],
        "not judged": undecided,
        "skipped": counts["skipped"] - undecided,
    }
    summary = ", ".join(f"{count} {word}" for word, count in tally.items() if count)
    table = terminal.check_report(result.measurements)
    configs = [_configs_table(kernel, own) for kernel, own in result.configs.items() if own]
    if alone := [kernel for kernel, own in result.configs.items() if not own]:
        configs.append(plain(f"No other configuration was found for {terminal.names(alone)}."))
    said = [*_totals(result), *coverage.sentences(result.coverage, result.measurements)]
    totals = plain("\n".join(map(terminal.paragraph, said)))
    verdict = f"{result.verdict}: {summary or 'there is no case to run'}"
    parts = [words.stack_text(result.stack), table, *configs, totals, verdict]
    return "\n\n".join(filter(None, parts))


def _totals(result: CheckResult) -> list[str]:
    totals = {"": result.total} if result.total else totals_by_kernel(result.measurements)
    return [
        coverage.total_sentence(result.coverage, words.seconds_text(seconds), timed, kernel)
        for kernel, (seconds, timed) in totals.items()
    ]


def _configs_table(kernel: str, configs: list[ConfigOutcome]) -> str:
    rows = [[c.status, c.config, c.fault if c.wrong else c.reason] for c in configs]
    return plain(terminal.table([["status", f"configuration of {kernel}", ""], *rows]))


def as_json(result: CheckResult) -> dict[str, Any]:
    return {
        "schema": 1,
        "verdict": result.verdict,
        "stack": result.stack,
        "warnings": [
            *result.warnings,
            *result.coverage.notes,
            *terminal.kernel_warnings(result.measurements),
        ],
        "total": result.total and result.total._asdict(),
        "totals": [
            {"kernel": kernel} | total._asdict()
            for kernel, total in totals_by_kernel(result.measurements).items()
        ],
        "left_out": coverage.left_out_json(result.coverage),
        "results": list(map(result_row, result.measurements)),
        "configs": [
            {
                "kernel": kernel,
                "config": c.config,
                "status": c.status,
                "fault": c.fault,
                "reason": c.reason,
            }
            for kernel, own in result.configs.items()
            for c in own
        ],
    }


def not_started_json(reason: str) -> dict[str, Any]:
    return {"schema": 1, "verdict": "inconclusive", "reason": reason, "results": []}


def result_row(m: Measurement) -> dict[str, Any]:
    return coverage.case_json(m) | {
        "status": m.status,
        "reason": m.reason,
        "fault": m.fault,
        "expected_wrong": m.expected_wrong,
        "claim": m.claim,
        "bits": m.bits,
        "rounding": m.rounding,
        "seconds": m.time and m.time.value,
        "tflops": m.tflops,
        "ratio": m.ratio.value if m.ratio and m.control_is_peer else None,
        "errors": m.errors,
        "timer": m.timer,
        "control": m.control if m.control_is_peer else "",
        "launches": m.launches,
        "not_probed": m.not_probed,
        "warnings": m.warnings,
        "log": m.log,
    }
