"""What a comparison found, in sentences."""

from collections.abc import Sequence

from gemmbench.report import terminal, words
from gemmbench.verdicts.accuracy import error_grew
from gemmbench.verdicts.compare import Row

_QUIET_NOTES = 3  # for one kernel, whose every shape may launch something new


def sentences(rows: Sequence[Row]) -> list[str]:
    """One for each kernel and kind of change, from its worst case."""
    groups: dict[tuple[str, ...], list[Row]] = {}
    for row in filter(is_eventful, rows):
        kind = row.accuracy.change, row.speed.change, row.why_undecided
        groups.setdefault((row.new.kernel, *kind), []).append(row)
    found = [sentence(group[0], len(group) - 1) for group in groups.values()]
    quiet: dict[str, dict[str, None]] = {}
    for row in (row for row in rows if row.counts and not is_eventful(row)):
        for note in row.notes:
            quiet.setdefault(row.new.kernel, {})[note] = None
    for kernel, notes in quiet.items():
        rest = f"; and {len(notes) - _QUIET_NOTES} more" * (len(notes) > _QUIET_NOTES)
        found.append(f"{kernel}, no regression: {'; '.join(list(notes)[:_QUIET_NOTES])}{rest}.")
    return found


def sentence(row: Row, others: int = 0) -> str:
    where = words.at_problem(row.new.problem, others)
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


def is_eventful(row: Row) -> bool:
    return row.in_doubt or bool({row.accuracy.change, row.speed.change} - {"same", "skipped"})


def skip_notes(rows: Sequence[Row]) -> list[str]:
    skipped: dict[str, list[str]] = {}
    for row in rows:
        if not (row.counts or row.undecided):
            skipped.setdefault(row.accuracy.reason, []).append(row.new.kernel)
    return [f"Skipped {len(k)}: {reason} ({terminal.names(k)})" for reason, k in skipped.items()]


def caveats(rows: Sequence[Row]) -> list[str]:
    """The kernels' warnings, and the probes that were left out."""
    sides = [seen for row in rows for seen in (row.old, row.new)]
    return [f"Warning: {text}" for text in kernel_warnings(rows)] + terminal.unprobed_notes(sides)


def kernel_warnings(rows: Sequence[Row]) -> list[str]:
    old = terminal.kernel_warnings([row.old for row in rows])
    new = terminal.kernel_warnings([row.new for row in rows])
    return [
        *(text if text in old else f"{text} (only on the new stack)" for text in new),
        *(f"{text} (only on the old stack)" for text in old if text not in new),
    ]
