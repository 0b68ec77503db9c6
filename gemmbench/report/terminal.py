"""Tables and sentences for the terminal."""

import shutil
import textwrap
from collections.abc import Sequence

from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.report import words
from gemmbench.support.progress import plain
from gemmbench.verdicts.bit_changes import bit_changes_of
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.history import Curve

_POINTS_PER_TABLE = 6
_NAMES_LISTED = 6


def table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            text.rjust(width) if index in right else text.ljust(width)
            for index, (text, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
    return "\n".join(lines)


def paragraph(text: str, indent: str = "") -> str:
    """Wrapped for a terminal. A log keeps each sentence on one line, where grep finds it."""
    columns = shutil.get_terminal_size((0, 0)).columns
    if not columns:
        return indent + text
    text, *commands = text.split("\n")  # which must stay whole, to be pasted
    filled = textwrap.fill(
        text,
        min(columns, 110),
        initial_indent=indent,
        subsequent_indent="    ",
        break_on_hyphens=False,
    )
    return "\n    ".join([filled, *commands])


def check_report(measurements: Sequence[Measurement]) -> str:
    ran = [m for m in measurements if m.status != "skipped"]
    header = [
        "kernel",
        "problem",
        "status",
        "claims",
        "bits",
        "error",
        "time",
        "TFLOP/s",
        "vs control",
    ]
    rows = [header, *map(_check_row, ran)]
    if any(m.calls for m in ran):
        calls = ["calls", *(f"{m.calls:,}" if m.calls else "" for m in ran)]
        rows = [[*row, count] for row, count in zip(rows, calls, strict=True)]
    parts = [table(rows, right=(5, 6, 7, 8, 9))] if ran else []
    reasons: dict[tuple[str, str], str] = {}
    for m in ran:
        if m.wrong:
            label = (
                "is wrong, as expected"
                if m.as_intended
                else {"fail": "FAILS"}.get(m.status, "CRASHED")
            )
            reasons.setdefault((m.kernel, m.fault or m.reason), f"{m.kernel} {label}. {m.reason}")
        elif m.expected_wrong:
            reasons[m.kernel, m.problem] = (
                f"{m.kernel} is wrong on purpose at {m.problem}, but is now RIGHT."
            )
    notes = [*skip_notes(measurements), *unprobed_notes(ran)]
    notes += [f"Warning: {warning}" for warning in kernel_warnings(measurements)]
    if any(m.timer == "events" for m in ran):
        notes.append("* Not captured in a CUDA graph, so this time includes the host's launching.")
    parts += ["\n".join(map(paragraph, notes))] if notes else []
    return plain("\n\n".join([*parts, *map(paragraph, reasons.values())]))


def kernel_warnings(measurements: Sequence[Measurement]) -> list[str]:
    return list(dict.fromkeys(f"{m.kernel}: {text}" for m in measurements for text in m.warnings))


def unprobed_notes(ran: Sequence[Measurement]) -> list[str]:
    """Each note once, with the kernels that have it."""
    kernels: dict[str, list[str]] = {}
    for m in ran:
        for note in m.not_probed:
            kernels.setdefault(note, []).append(m.kernel)
    return [f"Not probed for {note} ({names(missing)})" for note, missing in kernels.items()]


def _check_row(m: Measurement) -> list[str]:
    status = "expected" if m.wrong and m.as_intended else m.status
    return [
        m.kernel,
        words.case_text(m.problem),
        status,
        m.claim,
        "" if m.bits is None else f"{m.bits} {m.rounding}".strip(),
        words.error_text(m.error) if m.errors else "",
        words.seconds_text(m.time.value) + "*" * (m.timer == "events") if m.time else "",
        f"{m.tflops:.{1 if m.tflops >= 10 else 3}f}" if m.tflops else "",
        f"{m.ratio.value:.2f}×" if m.ratio and m.control_is_peer else "",
    ]


def skip_notes(measurements: Sequence[Measurement]) -> list[str]:
    skipped: dict[tuple[str, str], list[str]] = {}
    for m in measurements:
        if m.status == "skipped":
            verb = "Could not judge" if m.undecided else "Skipped"
            skipped.setdefault((verb, m.reason), []).append(m.kernel)
    return [
        f"{verb} {len(kernels)}: {reason} ({names(kernels)})"
        for (verb, reason), kernels in skipped.items()
    ]


def names(kernels: Sequence[str]) -> str:
    unique = list(dict.fromkeys(kernels))
    rest = len(unique) - _NAMES_LISTED
    return ", ".join(unique[:_NAMES_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def history_report(curve: Curve, changes: list[Change], points: Sequence[Point]) -> str:
    parts = [f"{curve.line} on {curve.machine} ({words.stack_text(dict(curve.stack))})"]
    for start in range(0, len(points), _POINTS_PER_TABLE):
        shown = points[start : start + _POINTS_PER_TABLE]
        rows = [["kernel", *(point.release for point in shown)]]
        for kernel in curve.kernels_run:
            cells = [words.cell(curve, changes, kernel, point) for point in shown]
            rows.append([kernel, *map(_cell_text, cells)])
        parts.append(table(rows))
    notes = ["Each cell: the worst relative error, and the mean time over the control's."]
    everything = [
        m for point in points for kernel in curve.kernels for m in curve.at(kernel, point)
    ]
    if any(m.control_samples and not m.control_is_peer for m in everything):
        notes.append(words.NO_PEER)
    if any(m.lightly_judged or m.undecided for m in everything):
        notes.append("? Lightly judged: right as far as it was judged. A full run completes it.")
    notes += [*skip_notes(everything), *unprobed_notes(everything)]
    notes += [f"Warning: {warning}" for warning in kernel_warnings(everything)]
    parts.append("\n".join(map(paragraph, notes)))
    lines = []
    for change in changes:
        lines.append(paragraph(words.sentence(change), "- "))
        if change.kind == "broke":
            lines += [paragraph(reason, "    ") for reason in words.diagnoses(change)]
    parts.append("\n".join(["What changed:", *lines]) if lines else "Nothing changed.")
    if bits := [paragraph(words.bits_sentence(one), "- ") for one in bit_changes_of(curve)]:
        parts.append("\n".join(["As accurate as before:", *bits]))
    return plain("\n\n".join(parts))


def _cell_text(cell: words.Cell) -> str:
    figures = cell.figures + " ?" * cell.lightly_judged
    if cell.state == "right":
        return figures
    state = cell.state.upper() if cell.state in ("wrong", "crashed") else cell.state
    return f"{figures} {state}".strip()
