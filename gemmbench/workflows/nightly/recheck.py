"""Measuring afresh to settle a question, within the night's time. No answer is sought twice."""

import hashlib
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from gemmbench.asv_plugin.session import Session
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.report import night as report
from gemmbench.store.ledger import Ledger
from gemmbench.support import processes
from gemmbench.support.progress import plain, say
from gemmbench.verdicts.stack_changes import difference, worsened
from gemmbench.workflows.jobs.children import module_command, stop_gently
from gemmbench.workflows.jobs.points import PointJobs
from gemmbench.workflows.nightly.following import Followed

Aspect = Literal["speed", "accuracy"]
OUT_OF_TIME = "the time budget ran out"


class Worse(NamedTuple):
    kernel: str
    problem: str
    change: str  # broke, less accurate or slower
    figures: str
    on_both: bool = False  # it is wrong on the old side too


class Testimony(NamedTuple):
    worse: list[Worse]
    unclear: str = ""  # why some case could not be told
    cleared: int = 0  # how many cases were shown to be no worse
    stack_difference: str = ""


class Culprit(NamedTuple):
    before: str
    after: str
    in_submodule: str = ""


@dataclass(frozen=True)
class Witness:
    now: Session
    jobs: PointJobs
    ledger: Ledger
    line: Followed
    deadline: float
    reports: Path  # where bisect's folders go

    def compare(self, old: Point, new: Point, cases: Sequence[Case], *aspects: Aspect) -> Testimony:
        def ask() -> Testimony:
            say(f"Comparing {old} with {new}: {report.case_names(cases)}")
            rows, trouble = [], ""
            for options in self._options(cases):
                _, answer = self._run("compare", str(old), str(new), *options)
                rows += answer.get("results", [])
                trouble = trouble or ("" if answer.get("results") else answer["reason"])
            return _testimony(rows, cases, aspects, trouble)

        return self._remembered(("compare", old, new, *aspects), cases, ask)

    def hold(
        self, old: list[Measurement], point: Point, cases: list[Case], *, times: int
    ) -> Testimony:
        """Against stored measurements, whose stack may be gone. Worse means worse every time."""

        def ask() -> Testimony:
            suspects, found, cause = cases, [], ""
            for _ in range(times):
                say(f"Measuring {point} again: {report.case_names(suspects)}")
                if not (new := self.jobs.measure_again(point, suspects, self.deadline)):
                    late = time.monotonic() > self.deadline
                    return Testimony([], OUT_OF_TIME if late else f"{point} could not be measured")
                cause = difference(old[0].stack, new[0].stack)
                found = [
                    Worse(
                        change.kernel, step.after.problem, change.kind, report.figures(change, step)
                    )
                    for change in worsened(old, new)
                    for step in sorted(change.steps, key=lambda step: step is not change.largest)
                ]
                names = {f"{one.kernel}/{one.problem}" for one in found}
                if not (suspects := [case for case in suspects if case.name in names]):
                    break
            return Testimony(found, "", len(cases) - len(suspects), cause)

        return self._remembered(("hold", point, *(m.measured_at for m in old)), cases, ask)

    def bisect(self, name: str, old: Point, new: Point, case: Case, change: str) -> Culprit | str:
        """The neighbours between which the case got worse, or why they were not found."""
        question = self._question(("bisect", old, new), [case])
        if known := self.ledger.answers.get(question):
            return Culprit(*known)
        say(f"Bisecting {old} to {new}: {plain(case.name)}")
        (options,) = self._options([case], exactly=True)
        code, found = self._run("bisect", str(old), str(new), *options, f"-o={self.reports / name}")
        if code:
            return str(found["reason"])
        sought = case.spec.name, "slower" if change == "slower" else "broke"
        if (found["kernel"], found["change"]) != sought:
            return f"it followed another change: {found['reason']}"
        culprit = Culprit(found["before"], found["after"])
        if moves := found["submodules"]:
            inner = f"{found['after'][:10]} ({found['subject']}) in {moves[-1]['path']}"
            culprit = Culprit(moves[0]["before"], moves[0]["after"], inner)
        self.ledger.add_answer(self.line.place.machine, question, culprit)
        return culprit

    def _remembered(
        self, subject: tuple[object, ...], cases: Sequence[Case], ask: Callable[[], Testimony]
    ) -> Testimony:
        question = self._question(subject, cases)
        if known := self.ledger.answers.get(question):
            return Testimony([Worse(*row) for row in known[0]], *known[1:])
        answer = ask()
        if not answer.unclear:
            self.ledger.add_answer(self.line.place.machine, question, answer)
        return answer

    def _question(self, subject: tuple[object, ...], cases: Sequence[Case]) -> str:
        parts = (self.line.place.machine, self.line.stack, *subject, *sorted(c.key for c in cases))
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]

    def _options(self, cases: Sequence[Case], *, exactly: bool = False) -> list[list[str]]:
        """One command's worth for each kernels file."""
        commands = []
        for suite in self.now.suites:
            own = set(self.now.cases(self.line.name, suite))
            if chosen := [case for case in cases if case in own]:
                names = dict.fromkeys(c.name if exactly else f"{c.spec.name}/" for c in chosen)
                commands.append(
                    [
                        *(f"-k={name}" for name in names),
                        *(
                            f"--shapes={problem}"
                            for problem in dict.fromkeys(c.problem for c in chosen)
                        ),
                        *([f"--kernels={suite.kernels_file}"] if suite.kernels_file else []),
                        *(f"--device={self.line.device}", f"--timeout={self.now.timeout}"),
                    ]
                )
        return commands[:1] if exactly else commands

    def _run(self, *arguments: str) -> tuple[int, dict[str, Any]]:
        """Its exit code and JSON. Where it wrote none, there is only a reason."""
        if time.monotonic() > self.deadline:
            return 3, {"reason": OUT_OF_TIME}
        with tempfile.TemporaryDirectory() as scratch:
            answer, log = Path(scratch, "answer.json"), Path(scratch, "log")
            command = module_command("gemmbench", *arguments, f"--json={answer}")
            with log.open("wb") as file:
                process = processes.start(command, stdout=file, stderr=file)
            try:
                process.wait(self.deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                return 3, {"reason": OUT_OF_TIME}
            finally:
                stop_gently(process)
            if answer.exists():
                return process.returncode, json.loads(answer.read_text())
            said = log.read_text(errors="replace").strip().splitlines() or ["it was killed"]
            return 3, {"reason": said[-1].removeprefix("gemmbench: ")}


def _testimony(
    rows: list[dict[str, Any]], cases: Sequence[Case], aspects: Sequence[Aspect], trouble: str
) -> Testimony:
    # -k also matches longer names, and each kernel ran on every shape.
    asked = {(case.spec.name, str(case.problem)) for case in cases}
    rows = [row for row in rows if (row["kernel"], row["problem"]) in asked]
    worse, cleared = [], 0
    for row in rows:
        case = row["kernel"], row["problem"]
        errors = report.errors_text(row["old"]["error"], row["new"]["error"])
        on_both = row["wrong"] and row["accuracy"] == "unclear"
        never_used_the_change = row["accuracy"] == "skipped" and row["new"]["status"] == "pass"
        if "accuracy" in aspects and (row["accuracy"] == "worse" or on_both):
            worse.append(
                Worse(*case, "broke" if row["wrong"] else "less accurate", errors, on_both)
            )
        elif "speed" in aspects and row["speed"] == "worse":
            times = report.times_text(row["old"]["seconds"], row["new"]["seconds"])
            worse.append(Worse(*case, "slower", times))
        elif never_used_the_change or all(row[a] in ("same", "better") for a in aspects):
            cleared += 1
        elif len(aspects) == 1 or "unclear" in (row["speed"], row["accuracy"]):
            trouble = trouble or f"{'/'.join(case)}: {row['reason'] or 'it was not timed'}"
    return Testimony(worse, trouble or ("" if rows else "none of the cases ran"), cleared)
