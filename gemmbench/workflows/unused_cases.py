"""Keeping out of a library's history the cases that never reach it."""

from collections.abc import Sequence
from dataclasses import replace

from gemmbench.model.measurement import UNTIMED_FAULTS, Case, Measurement, Outcome
from gemmbench.stacks import lines
from gemmbench.worker import protocol
from gemmbench.worker.runner import Runner


def skipping_unused(
    runner: Runner, library: str | None, cases: Sequence[Case], measured: list[Measurement]
) -> list[Measurement]:
    """Their noise, or their own faults, would be blamed on a release. One that crashed counts."""
    if library is None or not lines.get(library).skips_unused_cases:
        return measured

    def counted(case: Case, m: Measurement) -> Measurement:
        if m.status not in ("pass", "fail") or m.fault in UNTIMED_FAULTS:
            return m
        seen = runner.ask(case, protocol.Hold(case.problem, 0, True))
        if seen.status != "pass" or library in seen.used:
            return m
        skipped = Measurement.of(case, Outcome("skipped", f"it never used {library}"))
        return replace(skipped, stack=m.stack, measured_at=m.measured_at)

    pairs = runner.in_order(zip(cases, measured, strict=True), lambda pair: pair[0])
    by_key = {case.key: counted(case, m) for case, m in pairs}
    return [by_key[case.key] for case in cases]
