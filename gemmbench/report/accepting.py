"""How to accept a change, and what was accepted."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from gemmbench.report import markdown, terminal, words
from gemmbench.support.progress import plain
from gemmbench.verdicts.acceptance import Acceptance, Ruling
from gemmbench.verdicts.alarms import Alarm

_IDS_ON_A_LINE = 12


def advice(cases: Sequence[Acceptance], *, every: bool) -> str:
    """For the terminal of the machine that compared them, where an id is enough."""
    if not cases:
        return ""
    listed = every or len(cases) <= _IDS_ON_A_LINE
    ids = " ".join(case.id for case in cases) if listed else "ID..."
    where = "" if listed else ", with the ids that --all-cases lists"
    return f"If it is deliberate{where}: gemmbench accept {ids} --why TEXT"


def as_markdown(cases: Sequence[Acceptance], room: int) -> str:
    """With each case's size, since its reader may never have run the comparison."""
    if not cases:
        return ""
    sides = (shlex.join(["--between", name, *ends]) for name, ends in cases[0].between.items())
    ending = " ".join([*sides, "--why TEXT"])
    kept = markdown.fitting([shlex.quote(_spelled_out(case)) for case in cases], room - len(ending))
    if not kept:
        return ""
    command = "gemmbench accept " + " \\\n  ".join([*kept, ending])
    rest = len(cases) - len(kept)
    return (
        "Run this in the suite's folder, with your reason and without the cases that you did not "
        f"mean to change. Then commit `asv.conf.json`.\n\n{markdown.block(command, 'sh')}"
        + f"\n\nThat leaves {rest} more, which the next report gives."
        * bool(rest)
    )


def with_ruling(sentence: str, ruling: Ruling | None) -> str:
    if ruling is None:
        return sentence
    if ruling.excess:
        return f"More than was accepted ({ruling.why}): {ruling.excess}. {sentence}"
    return f"Accepted ({ruling.why}): {sentence}"


def accepted_text(file: Path, cases: Sequence[Acceptance], alarms: Sequence[Alarm]) -> str:
    said = [f"{case.id}: {case.case} {_extent(case)}." for case in cases]
    said += [f"{alarm.id}: {alarm.sentence}" for alarm in alarms]
    lines = [terminal.paragraph(f"Accepted {text}") for text in said]
    return plain("\n".join([*lines, f"Commit {os.path.relpath(file)} along with the change."]))


def _spelled_out(case: Acceptance) -> str:
    sizes = {"slower": case.slower, "error": case.error, "fault": case.fault or None}
    listed = ",".join(f"{name}={size}" for name, size in sizes.items() if size is not None)
    return f"{case.id}:{case.case}:{listed}"


def _extent(case: Acceptance) -> str:
    parts = [f"take {case.slower:g}× the time"] if case.slower else []
    parts += [f"have a relative error of {words.error_text(case.error)}"] * (case.error is not None)
    parts += [f"show the fault {case.fault}"] * bool(case.fault)
    steps = ", ".join(f"{name} from {old} to {new}" for name, (old, new) in case.between.items())
    return f"may {' and '.join(parts)}" + f", with {steps}" * bool(steps)
