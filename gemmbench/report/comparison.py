"""A comparison for the terminal, for a pull request, and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gemmbench.model.measurement import Case, Observed
from gemmbench.model.replay import Coverage
from gemmbench.report import coverage, markdown, terminal, words
from gemmbench.stacks.differences import Differences, Loaded
from gemmbench.support.progress import plain
from gemmbench.verdicts.accuracy import error_grew
from gemmbench.verdicts.compare import Row, Verdict, verdict_of
from gemmbench.verdicts.totals import TotalChange, change_of, changes_by_kernel

_HEADER = ("kernel", "problem", "accuracy", "error", "speed", "time", "new/old", "interval")
_MODEL_HEADER = ("calls", "moves the total")
_SIDE_KEYS = (
    *("status", "reason", "fault", "claim", "bits", "rounding", "timer", "launches", "log"),
    *("probes", "by_probe", "not_probed", "warnings"),
)
_QUIET_ROWS = 40  # beyond this many rows, those in which nothing changed are only counted
_LARGEST_MOVERS = 10  # of a model's total, which are shown even then
_QUIET_NOTES = 3  # for one kernel, whose every shape may launch something new
_COMMENT_ROWS, _COMMENT_SENTENCES = 60, 25  # GitHub refuses a comment over 65,536 characters
_SENTENCE_CHARACTERS = 700
_NOTHING_DIFFERS = "Nothing differs between the two stacks."


@dataclass(frozen=True)
class Comparison:
    old: Loaded
    new: Loaded
    differences: Differences
    rows: list[Row]  # worst first
    cases: dict[tuple[str, str], Case]
    coverage: Coverage = Coverage()  # noqa: RUF009  (a tuple)

    @property
    def total(self) -> TotalChange | None:
        """Only replays have one: several kernels may each run the same product."""
        return change_of(self.rows) if self.coverage.replayed else None

    @property
    def verdict(self) -> tuple[Verdict, str]:
        """With its reason."""
        verdict, reason = verdict_of(self.rows)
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
    shared = {name: value for name, value in old.record.items() if name not in found.listed}
    parts = [terminal.table(rows) if found.listed else _NOTHING_DIFFERS]
    parts.append(terminal.paragraph(f"On both: {words.stack_text(shared)}"))
    parts += [terminal.paragraph(f"Warning: {warning}") for warning in found.warnings]
    return plain("\n".join(parts))


def for_terminal(result: Comparison | NotCompared) -> str:
    if isinstance(result, NotCompared):
        return plain(": ".join(result.verdict))
    shown = _shown(result.rows)
    parts = [terminal.table(_table(shown))] if shown else []
    for lines in (_asides(result.rows, shown), _totals(result)):
        parts += ["\n".join(map(terminal.paragraph, lines))] if lines else []
    if found := sentences(result.rows):
        parts.append("\n".join(terminal.paragraph(sentence, "- ") for sentence in found))
    return plain("\n\n".join([*parts, ": ".join(result.verdict)]))


def as_markdown(result: Comparison | NotCompared) -> str:
    verdict, reason = result.verdict
    if isinstance(result, NotCompared):
        return f"## gemmbench: {verdict}\n\n{markdown.escape(reason)}\n"
    old, new = result.old, result.new
    listed = [[name, *pair] for name, pair in result.differences.listed.items()]
    shown, found = _shown(result.rows)[:_COMMENT_ROWS], sentences(result.rows)
    if (rest := len(found) - _COMMENT_SENTENCES) > 0:
        found = [*found[:_COMMENT_SENTENCES], f"And {rest} more, which --json lists."]
    table = markdown.table(_table(shown)) if shown else ""
    parts = [
        f"## gemmbench: {verdict}",
        f"{markdown.code(old.name)} to {markdown.code(new.name)} "
        + markdown.escape(f"on {old.record.get('gpu') or old.record['cpu']}: {reason}."),
        markdown.table([["differs", "old", "new"], *listed]) if listed else _NOTHING_DIFFERS,
        *(f"**Warning:** {markdown.escape(warning)}" for warning in result.differences.warnings),
        "\n".join(f"- {markdown.escape(sentence[:_SENTENCE_CHARACTERS])}" for sentence in found),
        *map(markdown.escape, _totals(result)[:_COMMENT_SENTENCES]),
        table and f"<details><summary>Cases</summary>\n\n{table}\n\n</details>",
        *map(markdown.escape, _asides(result.rows, shown)[:_COMMENT_SENTENCES]),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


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
            *_kernel_warnings(result.rows),
        ],
        "total": result.total and result.total._asdict(),
        "totals": [
            {"kernel": kernel} | change._asdict()
            for kernel, change in changes_by_kernel(result.rows).items()
        ],
        "left_out": coverage.left_out_json(result.coverage),
        "results": list(map(row_json, result.rows)),
    }


def row_json(row: Row) -> dict[str, Any]:
    def side(seen: Observed, seconds: float | None) -> dict[str, Any]:
        return {
            "error": seen.error,
            "seconds": seconds,
            **{k: getattr(seen, k) for k in _SIDE_KEYS},
        }

    ratio, (old, new) = row.speed.ratio, row.seconds or (None, None)
    return coverage.case_json(row.new) | {
        "id": row.id,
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
        "old": side(row.old, old),
        "new": side(row.new, new),
    }


def sentences(rows: Sequence[Row]) -> list[str]:
    """One for each kernel and kind of change, from its worst case."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in filter(_eventful, rows):
        kind = row.accuracy.change, row.speed.change, row.why_undecided
        groups.setdefault((row.new.kernel, *kind), []).append(row)
    found = [sentence(group[0], len(group) - 1) for group in groups.values()]
    quiet: dict[str, dict[str, None]] = {}
    for row in (row for row in rows if row.counts and not _eventful(row)):
        for note in row.notes:
            quiet.setdefault(row.new.kernel, {})[note] = None
    for kernel, notes in quiet.items():
        rest = f"; and {len(notes) - _QUIET_NOTES} more" * (len(notes) > _QUIET_NOTES)
        found.append(f"{kernel}, no regression: {'; '.join(list(notes)[:_QUIET_NOTES])}{rest}.")
    return found


def sentence(row: Row, others: int = 0) -> str:
    where = f"at {words.case_text(row.new.problem)}" + (f" and {others} more" if others else "")
    errors = "relative error " + " to ".join(words.error_text(m.error) for m in (row.old, row.new))
    states, details, probed = [], [row.accuracy.reason], ""
    worse = row.accuracy.change == "worse"
    good, bad = (row.old, row.new) if worse else (row.new, row.old)
    drifted = f"is {'less' if worse else 'more'} accurate ({errors})"
    if row.undecided and not row.new.wrong:
        states, details = ["could not be judged"], [f"The reason: {row.why_undecided.rstrip('.')}."]
    elif row.lost:
        states, details = ["ran only on the old stack"], [f"The reason: {row.new.reason}."]
    elif bad.by_probe and bad.status == "fail" and good.status == "pass":
        # The probe's fault is not this case's, and need not be why its error moved.
        probed = "now fails a probe" if worse else "no longer fails a probe"
        states += [drifted] * error_grew(good, bad)
    elif worse and row.new.wrong:
        states.append("now crashes" if row.new.status == "crashed" else f"is now wrong ({errors})")
    elif row.accuracy.change == "better" and row.old.wrong:
        states.append(f"is now right ({errors})")
    elif row.accuracy.change == "unclear":
        states.append("is WRONG")
    elif row.accuracy.change != "same":
        states.append(drifted)
    if row.speed.change in ("worse", "better") and row.speed.ratio:
        factor = max(row.speed.ratio.value, 1 / row.speed.ratio.value)
        size = f"{factor:.3g}×" if factor >= 2 else f"{factor - 1:.1%}"
        states.append(f"is {size} {'slower' if row.speed.change == 'worse' else 'faster'}")
    elif row.speed.change == "unclear":
        states.append("has an unclear speed")
        details.append(f"The reason: {row.speed.reason}.")
    details += [f"Also: {'; '.join(row.notes)}."] if row.notes else []
    at_the_case = f"{' and '.join(states)} {where}" if states else ""
    said = ", and ".join(filter(None, [at_the_case, probed]))
    return " ".join(filter(None, [f"{row.new.kernel} {said}.", *details]))


def _eventful(row: Row) -> bool:
    return row.in_doubt or bool({row.accuracy.change, row.speed.change} - {"same", "skipped"})


def _shown(rows: Sequence[Row]) -> list[Row]:
    ran = [row for row in rows if row.counts]
    if len(ran) <= _QUIET_ROWS:
        return ran
    return [r for at, r in enumerate(ran) if _eventful(r) or (r.moved and at < _LARGEST_MOVERS)]


def _table(rows: Sequence[Row]) -> list[Sequence[str]]:
    if not any(row.new.calls for row in rows):
        return [_HEADER, *map(_cells, rows)]
    cells = ([*_cells(row), f"{row.new.calls:,}", _signed(row.moved)] for row in rows)
    return [(*_HEADER, *_MODEL_HEADER), *cells]


def _signed(seconds: float) -> str:
    return f"{'+' if seconds > 0 else '-'}{words.seconds_text(abs(seconds))}" if seconds else ""


def _cells(row: Row) -> list[str]:
    ratio, seconds = row.speed.ratio, row.seconds
    wrong = row.accuracy.change == "unclear"
    errors = (
        "crashed" if m.status == "crashed" else words.error_text(m.error)
        for m in (row.old, row.new)
    )
    changes = ("wrong" if wrong else row.accuracy.change, row.speed.change)
    accuracy, speed = (c.upper() if c in ("worse", "wrong") else c for c in changes)
    return [
        row.new.kernel,
        words.case_text(row.new.problem),
        accuracy,
        " → ".join(dict.fromkeys(errors)),
        speed,
        " → ".join(map(words.seconds_text, seconds)) if seconds else "",
        f"{ratio.value:.3f}" if ratio else "",
        f"{ratio.low:.3f}–{ratio.high:.3f}" if ratio else "",
    ]


def _asides(rows: Sequence[Row], shown: Sequence[Row]) -> list[str]:
    skipped: dict[str, list[str]] = {}
    for row in rows:
        if not (row.counts or row.undecided):
            skipped.setdefault(row.accuracy.reason, []).append(row.new.kernel)
    lines = [f"Skipped {len(k)}: {reason} ({terminal.names(k)})" for reason, k in skipped.items()]
    if hidden := sum(row.counts for row in rows) - len(shown):
        lines.insert(0, f"{hidden} more cases are left out of the table. --json lists them all.")
    return lines + caveats(rows)


def caveats(rows: Sequence[Row]) -> list[str]:
    """The kernels' warnings, and the probes that were left out."""
    sides = [seen for row in rows for seen in (row.old, row.new)]
    return [f"Warning: {text}" for text in _kernel_warnings(rows)] + terminal.unprobed_notes(sides)


def _kernel_warnings(rows: Sequence[Row]) -> list[str]:
    old = terminal.kernel_warnings([row.old for row in rows])
    new = terminal.kernel_warnings([row.new for row in rows])
    return [
        *(text if text in old else f"{text} (only on the new stack)" for text in new),
        *(f"{text} (only on the old stack)" for text in old if text not in new),
    ]


def _totals(result: Comparison) -> list[str]:
    said = []
    changes = {"": result.total} if result.total else changes_by_kernel(result.rows)
    for kernel, (old, new, timed) in changes.items():
        figures = f"{words.seconds_text(old)} to {words.seconds_text(new)} ({new / old - 1:+.1%})"
        said.append(coverage.total_sentence(result.coverage, figures, timed, kernel))
    return said + coverage.sentences(result.coverage, [row.new for row in result.rows])
