"""A night's work in order: the points that matter most, the backlog, then each line's alarms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gemmbench import store
from gemmbench.model.history import Stored
from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.report import terminal
from gemmbench.store.ledger import Ledger
from gemmbench.support.errors import Unavailable
from gemmbench.verdicts.agenda import in_turns
from gemmbench.verdicts.alarms import Night
from gemmbench.workflows.accepted.register import Register
from gemmbench.workflows.jobs.points import PointJobs
from gemmbench.workflows.nightly.following import FollowedLine, StoredLine, lines_to_follow
from gemmbench.workflows.nightly.recheck import OUT_OF_TIME, Rechecker
from gemmbench.workflows.nightly.settings import Settings
from gemmbench.workflows.nightly.watch import Watch
from gemmbench.workflows.project import Project
from gemmbench.workflows.settling import settle

_BACKLOG_SHARE = 0.6  # of the budget, so that there is time left to confirm and bisect


@dataclass
class Rounds:
    project: Project
    jobs: PointJobs
    settings: Settings
    night: Night
    began: float
    seconds: float
    reports: Path
    _records: list[Stored] = field(default_factory=list)
    # Points that cannot be had here, which is no fault of theirs.
    _unavailable: set[Point] = field(default_factory=set)

    def run(self) -> None:
        night, ledger = self.night, Ledger(self.project.results)
        self._records = store.read_all(self.project.results).records
        lines = lines_to_follow(self.project, self.settings, self._records, night.doubts)
        if not lines and not night.doubts:
            night.doubts.append("There is no release or commit to follow that a kernel here uses.")
        night.notes += self.project.workload_notes(line.name for line in lines)
        agendas = [StoredLine(line, self._records).agenda() for line in lines]
        urgent = in_turns(agenda.urgent for agenda in agendas)
        backlog = in_turns(agenda.backlog for agenda in agendas)
        self._measure(lines, urgent, share=1)
        self._measure(lines, backlog, share=_BACKLOG_SHARE)
        for line in lines:
            rechecker = Rechecker(
                self.project, self.jobs, ledger, line, self.began + self.seconds, self.reports
            )
            watch = self._watched(rechecker)
            # With the culprit stored, the finding has its final id tonight, not some night later.
            if self._measure([line], watch.culprits, share=1):
                watch = self._watched(rechecker)
            night.alarms += watch.found.alarms
            night.doubts += watch.found.doubts
            night.notes += watch.found.notes
            self._weigh_the_newest(line)
        night.postponed = len({*urgent, *backlog} - {*night.measured, *night.not_measured})
        seen = {*ledger.alarms, *(alarm.id for alarm in night.alarms)}
        if unknown := [name for name in self.settings.accepted if name not in seen]:
            night.notes.append(f"Accepted, but never reported: {', '.join(unknown)}.")

    def _measure(
        self, lines: Sequence[FollowedLine], points: Sequence[Point], share: float
    ) -> bool:
        lacking: dict[Point, list[Case]] = {}
        for line in lines:
            own = [point for point in points if point.line == line.name]
            lacking |= StoredLine(line, self._records).lacking(own) if own else {}
        wanted = {point: lacking[point] for point in points if point in lacking}
        places, failures = self.jobs.measure(wanted, self.began + share * self.seconds)
        for point, failure in failures.items():
            self.night.not_measured[point] = str(failure)
            if isinstance(failure, Unavailable):
                self._unavailable.add(point)
        for place in places:
            self.night.measured.append(place.point)
            if place != self.project.place(place.point):
                self.night.not_measured[place.point] = "its job ran on another machine or stack"
        if places:
            followed = [line.place._replace(point=p) for line in lines for p in line.points]
            cases = [case for line in lines for case in line.cases]
            deadline = self.began + share * self.seconds
            self._records = settle(self.project, followed, cases, self.jobs, deadline).records
        return bool(places)

    def _watched(self, rechecker: Rechecker) -> Watch:
        register = Register(self.project.config, self.project.catalog)
        watch = Watch(rechecker, StoredLine(rechecker.line, self._records), register)
        watch.run()
        return watch

    def _weigh_the_newest(self, line: FollowedLine) -> None:
        """A release with no wheel for this Python is no fault, but a commit that won't build is."""
        doubts = self.night.doubts
        if not (usable := [p for p in line.points if p.commit or p not in self._unavailable]):
            doubts.append(f"No release of {line.name} could be installed.")
            return
        stored, newest = StoredLine(line, self._records), usable[-1]
        for point in dict.fromkeys([newest, *stored.anchors]):
            undecided = [m for m in stored.at(point).values() if m.undecided]
            doubts += [f"At {point}: {note}" for note in terminal.skip_notes(undecided)]
        there, reason = stored.at(newest), self.night.not_measured.get(newest, OUT_OF_TIME)
        lacking = [there.get(case.key) for case in stored.lacking([newest]).get(newest, ())]
        if None in lacking:
            doubts.append(f"The newest point, {newest}, is not measured: {reason}")
        elif light := [m for m in lacking if m and m.lightly_judged]:
            if newest in self.night.measured:
                reason = "; ".join(terminal.unprobed_notes(light))
            doubts.append(f"The newest point, {newest}, is only lightly judged: {reason}")
        elif not lacking and all(m.status == "skipped" for m in there.values()):
            doubts.append(f"Every case was skipped at {newest}: {there.popitem()[1].reason}")
        quick = [m for m in there.values() if m.lightly_judged and m.probes == "quick"]
        self.night.notes += [f"At {newest}: {note}" for note in terminal.unprobed_notes(quick)]
        self.night.lightly_judged += [
            point
            for point in line.points
            if any(m.lightly_judged for m in stored.at(point).values())
        ]
