"""A workload's total GEMM time in words, with what the total leaves out."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from gemmbench.model.measurement import Measurement
from gemmbench.model.replay import Coverage
from gemmbench.report import words
from gemmbench.workloads.summary import summary


def total_sentence(coverage: Coverage, figures: str, timed: int, kernel: str = "") -> str:
    """Of one kernel, or of all the replays."""
    noun = "product" if coverage.workload else "shape"
    share = f"only {timed:,} of " if timed < coverage.products else ""
    whose = f" with {kernel}" if kernel else ""
    return f"Total GEMM time{whose}: {figures}, over {share}{words.count(coverage.products, noun)}."


def sentences(coverage: Coverage, measurements: Sequence[Measurement] = ()) -> list[str]:
    if coverage.workload is None:
        return []
    said = summary(coverage.workload)
    said[0] = f"The workload has {said[0]}"
    if narrow := sum(bool(m.narrowing) for m in measurements if coverage.replayed):
        said.append(
            f"In {words.count(narrow, 'product')} torch's flags allow narrow sums, and a replay is "
            "held to what they allow (allow_bf16_reduced_precision_reduction and the like)."
        )
    return said


def left_out_json(coverage: Coverage) -> list[dict[str, Any]]:
    return list(map(dataclasses.asdict, coverage.workload.left_out)) if coverage.workload else []


def case_json(m: Measurement) -> dict[str, Any]:
    """The keys that say which case a row of `check` or `compare` is."""
    named = {"kernel": m.kernel, "shape": list(m.shape), "problem": m.problem}
    return named | dataclasses.asdict(m.form) | {"calls": m.calls or 1}
