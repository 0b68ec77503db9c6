"""What the page shows under a finding's sentence."""

from typing import Any, NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.report import words
from gemmbench.verdicts.alarms import Alarm, has_grown
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.steps import Step

_LAUNCH_FIGURES = {
    "name": "kernel launched",
    "grid": "grid",
    "block": "block",
    "registers": "registers",
    "spill_bytes": "spilled bytes",
    "shared_bytes": "shared bytes",
}
_ALARM_STATES = {
    "confirmed": "Confirmed when measured again.",
    "unconfirmed": "It could not be confirmed or ruled out.",
    "accepted": "Accepted:",
    "refuted": "Not borne out when measured again.",
    "fixed": "Already fixed.",
}


class Row(NamedTuple):
    name: str
    before: str
    after: str
    fixed_in: str = ""


def state_of(change: Change) -> str:
    if change.kind != "broke":
        return change.kind
    return "failed" if change.largest.after.status == "crashed" else "wrong"


def problem_rows(change: Change) -> list[Row]:
    def row(step: Step) -> Row:
        pair = step.timed if change.of_speed else (step.before, step.after)
        before, after = (
            (_speed(m) if m and change.of_speed else _accuracy(m)) + _judged(m) for m in pair
        )
        if timed := step.settled:
            before, after = map(words.seconds_text, (timed.old_seconds, timed.new_seconds))
            after += (
                f", {timed.ratio:.3f}× the old time ({timed.low:.3f} to {timed.high:.3f}), "
                f"timed in turns by {words.count(len(timed.runs), 'pair')} of workers"
            )
        return Row(
            step.after.problem, before, after, step.fixed_in.release if step.fixed_in else ""
        )

    return [row(step) for step in sorted(change.steps, key=change.size, reverse=True)]


def differences(change: Change) -> list[Row]:
    """What else moved with it, on the problem that changed most. Often this names the cause."""
    if change.largest.before is None:
        return []
    before, after = _traits(change.largest.before), _traits(change.largest.after)
    return [
        Row(name, before[name], value)
        for name, value in after.items()
        if before.get(name, value) != value
    ]


def gains_with(change: Change, kernels_changes: list[Change]) -> str:
    """What the kernel gained at the same point, without which a trade would read as a loss."""
    return " and ".join(
        f"{other.kind} on {words.count(len(other.steps), 'shape')}"
        for other in kernels_changes
        if change.kind != "broke"  # nothing makes up for a wrong answer
        and other.after == change.after
        and other.kind in ("more accurate", "faster")
    )


def alarm_text(alarm: Alarm) -> str:
    state = _ALARM_STATES.get(alarm.state, "An earlier night reported it.")
    culprit = f"It came with {alarm.culprit}." if alarm.culprit else ""
    return " ".join(filter(None, (state, alarm.note, culprit)))


def grown_to(change: Change) -> str:
    """A wrong answer that got worse makes no new finding, so the first one says it."""
    first = change.largest.after
    if change.kind != "broke" or not change.is_open or first.error is None:
        return ""
    series = change.curve.kernels[change.kernel][first.problem]
    worse = [(p, m) for p, m in series if p > change.after and has_grown(first.error, m)]
    if not worse or worse[-1][0] != series[-1][0]:
        return ""
    return f"It is worse from {worse[0][0]}, and now: {_accuracy(worse[-1][1])}."


def full_stack(m: Measurement) -> dict[str, Any]:
    variables = m.stack.get("variables")
    return {**m.stack, **(variables if isinstance(variables, dict) else {})}


def _traits(m: Measurement) -> dict[str, str]:
    traits = {name: value for name, value in full_stack(m).items() if name != "variables"}
    traits |= {"input bits kept": m.bits, "rounding": m.rounding, "control": m.control}
    if m.launches:
        for key, name in _LAUNCH_FIGURES.items():
            traits[name] = ", ".join(str(launch.get(key, "")) for launch in m.launches)
    return {name: str(value) for name, value in traits.items() if value not in (None, "")}


def _speed(m: Measurement) -> str:
    time, ratio = m.time, m.ratio
    assert time is not None
    control = m.control + ("" if m.control_is_peer else ", which only cancels drift")
    return words.seconds_text(time.value) + (f", {ratio.value:.2f}× {control}" if ratio else "")


def _judged(m: Measurement | None) -> str:
    """What its figure does not tell."""
    if m and m.by_probe:
        return " (fails a probe)"
    return " (lightly judged)" if m and m.lightly_judged else ""


def _accuracy(m: Measurement | None) -> str:
    if m is None:
        return "not measured"
    return "crashed" if m.status == "crashed" else words.error_text(m.error)
