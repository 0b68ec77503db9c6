"""A comparison for the terminal, for a pull request, and as JSON."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gemmbench.model.measurement import Case, Observed
from gemmbench.model.replay import Coverage
from gemmbench.report import accepting, coverage, launched_code, markdown, terminal, words
from gemmbench.report.compared_sentences import caveats as caveats
from gemmbench.report.compared_sentences import kernel_warnings, skip_notes
from gemmbench.report.compared_sentences import sentence as sentence
from gemmbench.report.compared_sentences import sentences as sentences
from gemmbench.report.compared_tables import case_table, kernel_table
from gemmbench.stacks.differences import Differences, Loaded
from gemmbench.support.progress import plain
from gemmbench.verdicts.acceptance import Acceptance, Between, Ruling, acceptance_of, verdict_with
from gemmbench.verdicts.compare import Row, Verdict
from gemmbench.verdicts.totals import TotalChange, change_of, changes_by_kernel

_SIDE_KEYS = (
    *("status", "reason", "fault", "claim", "bits", "rounding", "timer", "launches", "log"),
    *("probes", "by_probe", "not_probed", "warnings"),
)
_FEW_CASES = 12  # up to this many, the terminal folds nothing
# GitHub refuses a comment of over 65,536 characters. These are each part's bytes, 60,000 in all.
_ROOM = {
    "kernels": 12_000,
    "findings": 10_000,
    "notes": 4_000,
    "command": 2_000,  # each of three
    "accept": 9_000,
    "differences": 3_000,
    "cases": 12_000,
    "others": 4_000,
}
_NOTHING_DIFFERS = "Nothing differs between the two stacks."


@dataclass(frozen=True)
class Comparison:
    old: Loaded
    new: Loaded
    differences: Differences
    rows: list[Row]  # worst first
    cases: dict[tuple[str, str], Case]
    coverage: Coverage = Coverage()  # noqa: RUF009  (a tuple)
    rulings: dict[str, Ruling] = field(default_factory=dict)  # by a row's id
    between: Between = field(default_factory=dict)  # which an acceptance of a case records
    command: str = ""  # for a shell: it makes this comparison again, once -k is added
    command_on_one_assembler: str = ""  # the same, where two Tritons bring different ones
    listings: Path | None = None  # the folder that holds the launched code

    @property
    def accepted(self) -> set[str]:
        """The ids of the rows that are let through."""
        return {name for name, ruling in self.rulings.items() if not ruling.excess}

    @property
    def failing(self) -> list[Row]:
        """The rows that keep it from being safe, worst first."""
        accepted = self.accepted
        rows = (row for row in self.rows if row.id not in accepted)
        return sorted((r for r in rows if r.regressed or r.in_doubt), key=lambda r: not r.regressed)

    @property
    def acceptable(self) -> list[Acceptance]:
        """What `gemmbench accept` would record, to let those through."""
        return [one for row in self.failing if (one := acceptance_of(row, self.between))]

    @property
    def total(self) -> TotalChange | None:
        """Only replays have one: several kernels may each run the same product."""
        return change_of(self.rows) if self.coverage.replayed else None

    @property
    def verdict(self) -> tuple[Verdict, str]:
        """With its reason."""
        verdict, reason = verdict_with(self.rows, self.rulings)
        skipped = sum(not row.counts for row in self.rows)
        if verdict == "safe" and self.coverage.replayed and skipped:
            reason += f". That leaves out {words.count(skipped, 'skipped product')}"
        return verdict, reason

    def case_of(self, row: Row) -> Case:
        return self.cases[row.new.kernel, row.new.problem]


class NotCompared(NamedTuple):
    """A side could not be had, or did not start."""

    verdict: tuple[Verdict, str]


def opening(old: Loaded, new: Loaded, found: Differences) -> str:
    rows = [["", old.name, new.name], *([name, *pair] for name, pair in found.listed.items())]
    alike = (item for item in old.record.items() if item in new.record.items())
    shared = {name: value for name, value in alike if name not in found.listed}
    parts = [terminal.table(rows) if found.listed else _NOTHING_DIFFERS]
    parts.append(terminal.paragraph(f"On both: {words.stack_text(shared)}"))
    parts += [terminal.paragraph(f"Warning: {warning}") for warning in found.warnings]
    return plain("\n".join(parts))


def for_terminal(result: Comparison | NotCompared, *, all_cases: bool = False) -> str:
    if isinstance(result, NotCompared):
        return plain(": ".join(result.verdict))
    kernels, cases = (make(result.rows, result.accepted) for make in (kernel_table, case_table))
    folded = not all_cases and len(cases[1:]) > _FEW_CASES
    found = _findings(result) + _other_changes(result) * (not folded)
    notes = [*skip_notes(result.rows), *caveats(result.rows)]
    notes += [f"--all-cases lists the {len(cases[1:])} cases, and what else changed."] * folded
    parts = [
        kernels and terminal.table(kernels),
        "\n".join(map(terminal.paragraph, _totals(result))),
        cases and not folded and terminal.table(cases),
        "\n".join(terminal.paragraph(text, "- ") for text in found),
        "\n".join(map(terminal.paragraph, notes)),
        *(f"{terminal.paragraph(text)}\n    {command}" for text, command in _code_advice(result)),
        accepting.advice(result.acceptable, every=all_cases),
        ": ".join(result.verdict),
    ]
    return plain("\n\n".join(part for part in parts if isinstance(part, str) and part))


def as_markdown(result: Comparison | NotCompared) -> str:
    verdict, reason = result.verdict
    if isinstance(result, NotCompared):
        return f"## gemmbench: {verdict}\n\n{markdown.escape(markdown.clipped(reason, 4000))}\n"
    old, new = (markdown.code(markdown.clipped(side.name)) for side in (result.old, result.new))
    machine = result.old.record.get("gpu") or result.old.record["cpu"]
    notes = [f"Warning: {warning}" for warning in result.differences.warnings]
    notes += [*_totals(result), *skip_notes(result.rows), *caveats(result.rows)]
    # Its reader has the report's folder somewhere else.
    beside = result.listings.parent if result.listings else Path()
    commands = [*_rerun_advice(result), *_code_advice(result, beside)]
    parts = [
        f"## gemmbench: {verdict}",
        f"{old} to {new} {markdown.escape(f'on {machine}: {reason}.')}",
        markdown.table(kernel_table(result.rows, result.accepted), _ROOM["kernels"]),
        markdown.paragraphs(notes, _ROOM["notes"]),
        markdown.bullets(_findings(result), _ROOM["findings"]),
        *(_command_block(*advice) for advice in commands),
        *(markdown.folded(title, body) for title, body in _folds(result) if body),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _folds(result: Comparison) -> Iterator[tuple[str, str]]:
    cases = case_table(result.rows, result.accepted)
    listed = [[name, *pair] for name, pair in result.differences.listed.items()]
    differences = markdown.table([["differs", "old", "new"], *listed], _ROOM["differences"])
    yield "If it is deliberate", accepting.as_markdown(result.acceptable, _ROOM["accept"])
    yield words.count(len(cases[1:]), "case"), markdown.table(cases, _ROOM["cases"])
    yield "What else changed", markdown.bullets(_other_changes(result), _ROOM["others"])
    yield "What differs between the stacks", differences if listed else _NOTHING_DIFFERS


def _rerun_advice(result: Comparison) -> Iterator[tuple[str, str]]:
    ruled = (row for row in result.rows if row.id in result.rulings)
    if result.command and (worst := next(iter(result.failing), None) or next(ruled, None)):
        yield "To reproduce the worst case:", _for_one_case(result.command, worst)


def _code_advice(result: Comparison, start: Path = Path()) -> Iterator[tuple[str, str]]:
    """Sentences with their commands, for finding out why the worst change on a GPU came about."""
    changed = [row for row in (*result.failing, *result.rows) if row.changed]
    folder = result.listings
    for row in changed:
        if folder and (command := launched_code.diff_command(row.old, row.new, folder, start)):
            case = words.case_text(f"{row.new.kernel}/{row.new.problem}")
            yield f"Both sides' listings are saved. This compares those of {case}:", command
            break
    if changed and result.command_on_one_assembler and "gpu" in result.new.record:
        text = launched_code.assembler_sentence(result.old.record, result.new.record)
        yield text, _for_one_case(result.command_on_one_assembler, changed[0])


def _for_one_case(command: str, row: Row) -> str:
    case = f"{row.new.kernel}/{row.new.problem}"
    # With a space between them, a name that starts with a hyphen would be taken for an option.
    chosen = [f"-k={case}"] if case.startswith("-") else ["-k", case]
    return f"{command} {shlex.join(chosen)}"


def _command_block(text: str, command: str) -> str:
    whole = f"{markdown.escape(text)}\n\n{markdown.block(command, 'sh')}"
    return whole if len(whole.encode(errors="replace")) <= _ROOM["command"] else ""


def _findings(result: Comparison) -> list[str]:
    """What fails the gate, and then what was accepted, each with any acceptance's reason."""
    groups: dict[Ruling | None, list[Row]] = {None: []}
    accepted = result.accepted
    for row in (*result.failing, *(row for row in result.rows if row.id in accepted)):
        groups.setdefault(result.rulings.get(row.id), []).append(row)
    return [
        accepting.with_ruling(text, ruling)
        for ruling, rows in groups.items()
        for text in sentences(rows)
    ]


def _other_changes(result: Comparison) -> list[str]:
    told = {row.id for row in result.failing} | result.accepted
    return sentences([row for row in result.rows if row.id not in told])


def as_json(result: Comparison | NotCompared) -> dict[str, Any]:
    verdict, reason = result.verdict
    if isinstance(result, NotCompared):
        return {"schema": 1, "verdict": verdict, "reason": reason, "results": []}
    return {
        "schema": 1,
        "verdict": verdict,
        "reason": reason,
        "old": {"name": result.old.name, "stack": result.old.record},
        "new": {"name": result.new.name, "stack": result.new.record},
        "differences": {name: list(pair) for name, pair in result.differences.listed.items()},
        "warnings": [
            *result.differences.warnings,
            *result.coverage.notes,
            *kernel_warnings(result.rows),
        ],
        "total": result.total and result.total._asdict(),
        "totals": [
            {"kernel": kernel} | change._asdict()
            for kernel, change in changes_by_kernel(result.rows).items()
        ],
        "left_out": coverage.left_out_json(result.coverage),
        "listings": result.listings and str(result.listings),
        "results": [row_json(row, result.rulings.get(row.id)) for row in result.rows],
    }


def row_json(row: Row, ruling: Ruling | None = None) -> dict[str, Any]:
    def side(seen: Observed, seconds: float | None) -> dict[str, Any]:
        return {
            "error": seen.error,
            "seconds": seconds,
            **{k: getattr(seen, k) for k in _SIDE_KEYS},
        }

    ratio, (old, new) = row.speed.ratio, row.seconds or (None, None)
    return coverage.case_json(row.new) | {
        "id": row.id,
        "accepted": ruling.why if ruling and not ruling.excess else "",
        "outgrown": ruling.excess if ruling else "",
        "speed": row.speed.change,
        "accuracy": row.accuracy.change,
        "reason": row.why_undecided or row.accuracy.reason or row.speed.reason,
        "undecided": row.undecided,
        "unfinished": row.unfinished,
        "wrong": row.new.wrong,
        "ratio": ratio and ratio.value,
        "interval": ratio and [ratio.low, ratio.high],
        "threshold": row.speed.threshold,
        "runs": [run.ratio.value for run in row.runs],
        "notes": row.notes,
        "code": launched_code.code_json(row.old, row.new),
        "old": side(row.old, old),
        "new": side(row.new, new),
    }


def _totals(result: Comparison) -> list[str]:
    said = []
    changes = {"": result.total} if result.total else changes_by_kernel(result.rows)
    for kernel, (old, new, timed) in changes.items():
        figures = f"{words.seconds_text(old)} to {words.seconds_text(new)} ({new / old - 1:+.1%})"
        said.append(coverage.total_sentence(result.coverage, figures, timed, kernel))
    return said + coverage.sentences(result.coverage, [row.new for row in result.rows])
