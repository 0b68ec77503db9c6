"""Measuring afresh to settle a question, within the night's time. No answer is sought twice."""

import hashlib
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.report import night as report
from gemmbench.report.bisect import Bisection, NoSearch
from gemmbench.report.comparison import Comparison
from gemmbench.stacks.sides import Side
from gemmbench.store.ledger import Culprit, Ledger, Recheck, Worse
from gemmbench.support.progress import plain, say
from gemmbench.verdicts.acceptance import Acceptance, rulings_on
from gemmbench.verdicts.compare import Row
from gemmbench.verdicts.stack_changes import difference, worsened
from gemmbench.workflows.bisect import evidence
from gemmbench.workflows.bisect.command import bisect
from gemmbench.workflows.compare import compare
from gemmbench.workflows.config import Config
from gemmbench.workflows.context import Context, scratch_catalog
from gemmbench.workflows.jobs.local import LocalPool
from gemmbench.workflows.jobs.points import PointJobs
from gemmbench.workflows.jobs.schedule import run_tasks
from gemmbench.workflows.nightly.following import FollowedLine
from gemmbench.workflows.project import Project
from gemmbench.workflows.request import Request

Aspect = Literal["speed", "accuracy"]
OUT_OF_TIME = "the time budget ran out"
_Reply = TypeVar("_Reply")


class Pair(NamedTuple):
    """Two points and some cases of one kernels file. Its methods are a job's tasks."""

    config: Config
    request: Request
    old: Point
    new: Point
    cases: tuple[Case, ...]

    def compare(self, job_folder: Path) -> list[Row] | str:
        """The rows, or why there are none."""
        old, new = (Side(str(point), [point]) for point in (self.old, self.new))
        result = compare(self._context(), old, new)
        return result.rows if isinstance(result, Comparison) and result.rows else result.verdict[1]

    def bisect(self, output: Path, job_folder: Path) -> Bisection | NoSearch:
        context = self._context()
        result = bisect(context, self.old, self.new)
        if isinstance(result, Bisection) and result.confirmed:
            evidence.write(output, result, context, result.options)
        return result

    def _context(self) -> Context:
        return Context(self.request, scratch_catalog(self.config, self.request), only=self.cases)


@dataclass(frozen=True)
class Rechecker:
    project: Project
    jobs: PointJobs
    ledger: Ledger
    line: FollowedLine
    deadline: float
    reports: Path  # where bisect's folders go

    def able_to_show(self, fault: Measurement) -> "Rechecker":
        """The quick probes must not refute what it took all of them to find."""
        if fault.wrong and fault.probes == "all":
            return replace(self, line=replace(self.line, quick=False))
        return self

    def compare(self, old: Point, new: Point, cases: Sequence[Case], *aspects: Aspect) -> Recheck:
        def ask() -> Recheck:
            rows, trouble = self._rows(old, new, cases)
            return _recheck_of(rows, aspects, trouble)

        return self._remembered(("compare", old, new, *aspects), cases, ask)

    def compare_with_accepted(
        self,
        old: Point,
        new: Point,
        cases: Sequence[Case],
        accepted: Sequence[Acceptance],
        aspect: Aspect,
    ) -> Recheck:
        """Worse is what goes beyond those acceptances, and cleared only what they let through."""

        def ask() -> Recheck:
            rows, trouble = self._rows(old, new, cases)
            rulings = rulings_on(rows, accepted, accepted)
            within = {name for name, ruling in rulings.items() if not ruling.excess}
            rest = [row for row in rows if row.id not in within]
            found = _recheck_of(rest, [aspect], trouble) if rest else Recheck([], trouble)
            return found._replace(cleared=len(within))

        sizes = sorted(repr((one.id, one.slower, one.error, one.fault)) for one in accepted)
        return self._remembered(("accepted", old, new, aspect, *sizes), cases, ask)

    def _rows(self, old: Point, new: Point, cases: Sequence[Case]) -> tuple[list[Row], str]:
        """With why some are missing, if any are."""
        say(f"Comparing {old} with {new}: {report.case_names(cases)}")
        replies = [self._run("compare", pair.compare) for pair in self._pairs(old, new, cases)]
        rows = [row for reply in replies if isinstance(reply, list) for row in reply]
        return rows, next((reply for reply in replies if isinstance(reply, str)), "")

    def hold(
        self, old: list[Measurement], point: Point, cases: list[Case], *, times: int
    ) -> Recheck:
        """Against stored measurements, whose stack may be gone. Worse means worse every time."""

        def ask() -> Recheck:
            suspects, found, cause = cases, [], ""
            for _ in range(times):
                say(f"Measuring {point} again: {report.case_names(suspects)}")
                if not (new := self.jobs.measure_again(point, suspects, self.deadline)):
                    late = time.monotonic() > self.deadline
                    return Recheck([], OUT_OF_TIME if late else f"{point} could not be measured")
                if undecided := next((m for m in new if m.undecided), None):
                    return Recheck(
                        [], f"{undecided.kernel}/{undecided.problem}: {undecided.reason}"
                    )
                cause = difference(old[0].stack, new[0].stack)
                found = [
                    Worse(
                        change.kernel, step.after.problem, change.kind, report.figures(change, step)
                    )
                    for change in worsened(old, new)
                    for step in sorted(change.steps, key=lambda step: step is not change.largest)
                ]
                still = {(one.kernel, one.problem) for one in found}
                if not (
                    suspects := [c for c in suspects if (c.spec.name, str(c.problem)) in still]
                ):
                    break
            return Recheck(found, "", len(cases) - len(suspects), cause)

        return self._remembered(("hold", point, *(m.measured_at for m in old)), cases, ask)

    def bisect(self, name: str, old: Point, new: Point, case: Case, change: str) -> Culprit | str:
        """The neighbours between which the case got worse, or why they were not found."""
        question = self._question(("bisect", old, new), [case])
        if known := self.ledger.culprits.get(question):
            return known
        say(f"Bisecting {old} to {new}: {plain(case.name)}")
        pair = next(self._pairs(old, new, [case]))
        result = self._run("bisect", partial(pair.bisect, self.reports / name))
        if not isinstance(result, Bisection):
            return result.reason if isinstance(result, NoSearch) else result
        if not result.found:
            return result.headline
        if result.kind != ("slower" if change == "slower" else "broke"):
            return f"it followed another change: {result.headline}"
        before, after, _, through = result.boundary
        inner = ""
        if through:  # the line's own points are the pair that moved the outermost submodule
            inner = f"{after.release} ({after.subject}) in {through[-1][0]}"
            _, before, after = through[0]
        culprit = Culprit(before.full_name, after.full_name, inner)
        self.ledger.add_culprit(self.line.place.machine, question, culprit)
        return culprit

    def _remembered(
        self, asked: tuple[object, ...], cases: Sequence[Case], ask: Callable[[], Recheck]
    ) -> Recheck:
        question = self._question(asked, cases)
        if known := self.ledger.rechecks.get(question):
            return known
        answer = ask()
        if not answer.unclear:
            self.ledger.add_recheck(self.line.place.machine, question, answer)
        return answer

    def _question(self, asked: tuple[object, ...], cases: Sequence[Case]) -> str:
        """Stored ledgers go by this hash, so the repr of its parts must never change."""
        asked = (*asked, "quick") if self.line.quick else asked
        parts = (self.line.place.machine, self.line.stack, *asked, *sorted(c.key for c in cases))
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]

    def _pairs(self, old: Point, new: Point, cases: Sequence[Case]) -> Iterator[Pair]:
        """One for each suite that has some of the cases."""
        project, device = self.project, self.line.device
        for suite in project.suites:
            own = {case.key for case in project.cases(self.line.name, suite)}
            if chosen := tuple(case for case in cases if case.key in own):
                request = Request(
                    kernels_file=suite.kernels_file,
                    device=device,
                    timeout=project.request.timeout,
                    quick=self.line.quick,
                )
                yield Pair(project.config, request, old, new, chosen)

    def _run(self, name: str, task: Callable[[Path], _Reply]) -> _Reply | str:
        """In a job, so that the deadline can cut it off. Text says why there is no reply."""
        with tempfile.TemporaryDirectory() as home:
            ended = list(run_tasks(LocalPool(), {name: task}, Path(home), self.deadline))
        reply: _Reply | str = ended[0][1] if ended else OUT_OF_TIME
        return str(reply) if isinstance(reply, Exception) else reply


def _recheck_of(rows: Sequence[Row], aspects: Sequence[Aspect], trouble: str) -> Recheck:
    worse, cleared, undecided = [], 0, ""
    for row in rows:
        kernel, problem = row.new.kernel, row.new.problem
        changes = {"speed": row.speed.change, "accuracy": row.accuracy.change}
        on_both = row.new.wrong and row.accuracy.change == "unclear"
        never_used_the_change = row.accuracy.change == "skipped" and row.new.status == "pass"
        if "accuracy" in aspects and (row.accuracy.change == "worse" or on_both):
            change = "broke" if row.new.wrong else "less accurate"
            errors = report.errors_text(row.old, row.new)
            worse.append(Worse(kernel, problem, change, errors, on_both))
        elif "speed" in aspects and row.speed.change == "worse" and row.seconds:
            worse.append(Worse(kernel, problem, "slower", report.times_text(*row.seconds)))
        elif row.undecided:
            undecided = undecided or f"{kernel}/{problem}: {row.why_undecided}"
        elif never_used_the_change or all(changes[a] in ("same", "better") for a in aspects):
            cleared += 1
        elif len(aspects) == 1 or "unclear" in changes.values():
            reason = row.accuracy.reason or row.speed.reason or "it was not timed"
            trouble = trouble or f"{kernel}/{problem}: {reason}"
    if undecided:  # unlike noise in one timing, it leaves the whole question open
        return Recheck(worse, undecided)
    return Recheck(worse, trouble or ("" if rows else "none of the cases ran"), cleared)
