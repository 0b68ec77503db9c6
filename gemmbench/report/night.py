"""A night's report: for the terminal, as a job summary, and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.report import markdown, terminal, words
from gemmbench.support.progress import plain
from gemmbench.verdicts.alarms import STATES, Alarm, Night
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.steps import Step

_TITLES = {
    "confirmed": "Regressions",
    "unconfirmed": "Could not be confirmed or ruled out",
    "accepted": "Accepted",
    "refuted": "Not borne out when measured again",
    "fixed": "Already fixed",
}
_MOST_LISTED = 50  # GitHub drops a summary of over 1 MiB
_NAMES_LISTED = 6
_HOW_TO_ACCEPT = "If one is deliberate: gemmbench accept ID --why TEXT"


def point_text(point: Point) -> str:
    return f"{point} ({point.subject})" if point.subject else str(point)


def case_names(cases: Sequence[Case]) -> str:
    return plain(_listed([case.name for case in cases]))


def times_text(before: float, after: float) -> str:
    times = " to ".join(map(words.seconds_text, (before, after)))
    return f"{words.factor_text(before, after)} slower, {times}"


def errors_text(before: Measurement | None, after: Measurement) -> str:
    return "it crashes" if after.status == "crashed" else words.errors_text(before, after)


def figures(change: Change, step: Step) -> str:
    if not change.of_speed:
        return errors_text(step.before, step.after)
    return words.speed_text(change, step)


def sentence(kernel: str, change: str, where: str, size: str, problems: Sequence[str]) -> str:
    others = f" and {len(problems) - 1} more" if len(problems) > 1 else ""
    state = "wrong" if change == "broke" else change
    return f"{kernel} is {state} {where}: {size} at {problems[0]}{others}."


def headline(night: Night) -> str:
    if night.verdict == "regressed":
        return f"regressed: {words.count(len(night.alarms_in('confirmed')), 'regression')}"
    if night.verdict == "inconclusive":
        return "inconclusive"
    safe = "safe: no new regression" if night.measured else "safe: nothing new"
    return safe + ", but some points are lightly judged" * bool(night.lightly_judged)


def for_terminal(night: Night) -> str:
    parts = [
        "\n".join(
            [
                f"{title}:",
                *(terminal.paragraph(f"{name} {text}".strip(), "- ") for name, text in rows),
            ]
        )
        for title, rows in _sections(night)
    ]
    advice = [_HOW_TO_ACCEPT] if night.verdict == "regressed" else []
    return plain("\n\n".join([*parts, *advice, headline(night)]))


def as_markdown(night: Night) -> str:
    parts = [f"## gemmbench nightly, {headline(night)}"]
    for title, rows in _sections(night):
        items = (
            f"- {name and markdown.code(name) + ' '}{markdown.escape(text)}" for name, text in rows
        )
        parts += [f"### {title}", "\n".join(items)]
    advice = [markdown.escape(_HOW_TO_ACCEPT)] if night.verdict == "regressed" else []
    return "\n\n".join([*parts, *advice]) + "\n"


def as_json(night: Night) -> dict[str, Any]:
    return {
        "schema": 1,
        "verdict": night.verdict,
        "measured": list(map(str, night.measured)),
        "not_measured": {str(point): reason for point, reason in night.not_measured.items()},
        "postponed": night.postponed,
        "lightly_judged": list(map(str, night.lightly_judged)),
        "doubts": night.doubts,
        "notes": night.notes,
        "alarms": [asdict(alarm) for state in STATES for alarm in night.alarms_in(state)],
    }


def _sections(night: Night) -> list[tuple[str, list[tuple[str, str]]]]:
    """Each title, with its rows of an id, if there is one, and plain text."""
    sections = [(_TITLES[s], [(a.id, _account(a)) for a in night.alarms_in(s)]) for s in STATES]
    sections.insert(1, ("In doubt", [("", doubt) for doubt in night.doubts]))
    done = [f"Measured {_listed(list(map(str, night.measured)))}."] if night.measured else []
    done += [f"Not measured: {point}: {reason}" for point, reason in night.not_measured.items()]
    if night.postponed:
        done.append(f"Left for the next night: {words.count(night.postponed, 'point')}.")
    if light := night.lightly_judged:
        done.append(f"Still lightly judged: {_listed(list(map(str, reversed(light))))}.")
    sections.append(("Tonight", [("", text) for text in (*night.notes, *done)]))
    for _, rows in sections:
        if (rest := len(rows) - _MOST_LISTED) > 0:
            rows[_MOST_LISTED:] = [("", f"And {rest} more, which --json lists.")]
    return [(title, rows) for title, rows in sections if rows]


def _account(alarm: Alarm) -> str:
    culprit = f"It came with {alarm.culprit}." if alarm.culprit else ""
    note = f"Reason: {alarm.note}" if alarm.state in ("accepted", "unconfirmed") else alarm.note
    return " ".join(filter(None, (alarm.sentence, culprit, note)))


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_LISTED
    return ", ".join(names[:_NAMES_LISTED]) + (f" and {rest} more" if rest > 0 else "")
