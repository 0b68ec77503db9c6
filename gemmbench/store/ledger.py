"""What earlier nights found out: results/nightly-MACHINE.jsonl, which is only added to."""

import json
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from gemmbench.support.files import locked, read_lines, write_text
from gemmbench.support.progress import say
from gemmbench.verdicts.alarms import Alarm

_FORMAT = 1


class Ledger:
    def __init__(self, results: Path) -> None:
        self._results = results
        # Each as it was last reported before being accepted, which is what it may not outgrow.
        self.alarms: dict[str, Alarm] = {}
        self.answers: dict[str, Any] = {}
        for path in sorted(results.glob("nightly-*.jsonl")):
            if damaged := sum(not self._read(text) for text in read_lines(path)):
                say(f"Warning: {path} has {damaged} damaged or newer lines. They are passed over.")

    def add_alarm(self, alarm: Alarm) -> None:
        alarm = replace(alarm, state="", note="")
        if self.alarms.get(alarm.id) != alarm:
            self.alarms[alarm.id] = alarm
            self._append(alarm.machine, {"alarm": asdict(alarm)})

    def add_answer(self, machine: str, question: str, answer: Any) -> None:
        self.answers[question] = answer
        self._append(machine, {"question": question, "answer": answer})

    def _append(self, machine: str, row: dict[str, Any]) -> None:
        path = self._results / f"nightly-{machine}.jsonl"
        text = json.dumps({"format": _FORMAT, **row}, allow_nan=False)
        with locked(self._results):
            write_text(path, "\n".join([*read_lines(path), text]) + "\n")

    def _read(self, text: str) -> bool:
        try:
            row = json.loads(text)
            if row["format"] != _FORMAT:
                return False
            if "alarm" in row:
                alarm = Alarm(**{item.name: row["alarm"][item.name] for item in fields(Alarm)})
                self.alarms[alarm.id] = alarm
            else:
                self.answers[row["question"]] = row["answer"]
        except (ValueError, KeyError, TypeError):
            return False
        return True
