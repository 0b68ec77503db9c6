"""Reading the code that both sides of a confirmed change launch. It never alters a verdict."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from gemmbench.model.measurement import UNTIMED_FAULTS, Case, Measurement
from gemmbench.stacks import listings
from gemmbench.support.progress import Progress
from gemmbench.verdicts.compare import Row
from gemmbench.worker import protocol
from gemmbench.worker.runner import Runner


def read_changed(
    old: Runner, new: Runner, rows: Sequence[Row], cases: Mapping[tuple[str, str], Case]
) -> None:
    """Fills in `code` on both sides of each row that changed."""
    changed = [
        (cases[row.new.kernel, row.new.problem], row)
        for row in rows
        if row.changed and can_be_read(row.old) and can_be_read(row.new)
    ]
    read(old, [(case, row.old) for case, row in changed])
    read(new, [(case, row.new) for case, row in changed])


def can_be_read(m: Measurement) -> bool:
    """Whether the kernel ran, and is safe to call again."""
    return m.status in ("pass", "fail") and m.fault not in UNTIMED_FAULTS


def read(runner: Runner, wanted: Sequence[tuple[Case, Measurement]]) -> None:
    """Fills in each measurement's `code`. Idle cores disassemble while the worker goes on."""
    if runner.options.device != "cuda" or not wanted:
        return
    pending = []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        with Progress("Reading the launched code", len(wanted)) as progress:
            for case, m in runner.in_order(wanted, lambda pair: pair[0]):
                found = runner.ask(case, protocol.FindBinaries(case.problem))
                pending.append((m, pool.submit(listings.disassemble, found.binaries)))
                progress.step(case.name)
        for m, code in pending:
            m.code = code.result()
