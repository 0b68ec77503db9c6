"""What earlier nights found out: results/nightly-MACHINE.jsonl, which is only added to."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from gemmbench.store import records
from gemmbench.support.files import locked, read_lines, write_text
from gemmbench.support.progress import say
from gemmbench.verdicts.alarms import Alarm

# The three tuples below are stored as arrays, so a new field goes last and has a default.


class Worse(NamedTuple):
    kernel: str
    problem: str
    change: str  # broke, less accurate or slower
    figures: str
    on_both: bool = False  # it is wrong on the old side too


class Recheck(NamedTuple):
    """What measuring some cases again showed."""

    worse: list[Worse]
    unclear: str = ""  # why some case could not be told
    cleared: int = 0  # how many cases were shown to be no worse
    stack_difference: str = ""


class Culprit(NamedTuple):
    """The neighbours between which a case got worse, by their full names."""

    before: str
    after: str
    in_submodule: str = ""


class _Line(msgspec.Struct):
    format: Literal[1]


class _AlarmLine(_Line):
    alarm: Alarm


class _RecheckLine(_Line):
    question: str
    answer: Recheck


class _CulpritLine(_Line):
    question: str
    answer: Culprit


class Ledger:
    def __init__(self, results: Path) -> None:
        self._results = results
        # Each as it was last reported before being accepted, which is what it may not outgrow.
        self.alarms: dict[str, Alarm] = {}
        # By question, which is a hash of everything on which the answer depends.
        self.rechecks: dict[str, Recheck] = {}
        self.culprits: dict[str, Culprit] = {}
        for path in sorted(results.glob("nightly-*.jsonl")):
            if damaged := sum(not self._read(text) for text in read_lines(path)):
                say(f"Warning: {path} has {damaged} damaged or newer lines. They are passed over.")

    def add_alarm(self, alarm: Alarm) -> None:
        """Its state is kept only if that is "accepted", which its id alone would not tell."""
        if alarm.state != "accepted":
            alarm = replace(alarm, state="", note="")
        if self.alarms.get(alarm.id) != alarm:
            self.alarms[alarm.id] = alarm
            self._append(alarm.machine, _AlarmLine(1, alarm))

    def add_recheck(self, machine: str, question: str, answer: Recheck) -> None:
        self.rechecks[question] = answer
        self._append(machine, _RecheckLine(1, question, answer))

    def add_culprit(self, machine: str, question: str, answer: Culprit) -> None:
        self.culprits[question] = answer
        self._append(machine, _CulpritLine(1, question, answer))

    def _append(self, machine: str, line: _Line) -> None:
        path = self._results / f"nightly-{machine}.jsonl"
        text = json.dumps(msgspec.to_builtins(line), allow_nan=False)
        with locked(self._results):
            write_text(path, "\n".join([*read_lines(path), text]) + "\n")

    def _read(self, text: str) -> bool:
        if reported := records.parse(text, _AlarmLine):
            self.alarms[reported.alarm.id] = reported.alarm
        elif rechecked := records.parse(text, _RecheckLine):
            self.rechecks[rechecked.question] = rechecked.answer
        elif bisected := records.parse(text, _CulpritLine):
            self.culprits[bisected.question] = bisected.answer
        else:
            return False
        return True
