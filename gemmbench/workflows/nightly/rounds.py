"""A night's work in order: the points that matter most, the backlog, then each line's alarms."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gemmbench import store
from gemmbench.asv_plugin.session import Session
from gemmbench.model.history import Stored
from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.store.ledger import Ledger
from gemmbench.verdicts.agenda import in_turns
from gemmbench.verdicts.alarms import Night
from gemmbench.workflows.jobs.points import PointJobs
from gemmbench.workflows.nightly.following import Followed, Holdings, lines_to_follow
from gemmbench.workflows.nightly.recheck import OUT_OF_TIME, Witness
from gemmbench.workflows.nightly.settings import Settings
from gemmbench.workflows.nightly.watch import Watch

_BACKLOG_SHARE = 0.6  # of the budget, so that there is time left to confirm and bisect


@dataclass
class Rounds:
    now: Session
    jobs: PointJobs
    settings: Settings
    night: Night
    began: float
    seconds: float
    reports: Path
    _records: list[Stored] = field(default_factory=list)

    def run(self, match: tuple[str, ...]) -> None:
        night, ledger = self.night, Ledger(self.now.results)
        self._records = store.read_all(self.now.results).records
        lines = lines_to_follow(self.now, self.settings, match, self._records, night.doubts)
        if not lines and not night.doubts:
            night.doubts.append("There is no release or commit to follow that a kernel here uses.")
        agendas = [Holdings(line, self._records).agenda() for line in lines]
        urgent, backlog = (in_turns(a[part] for a in agendas) for part in (0, 1))
        self._measure(lines, urgent, share=1)
        self._measure(lines, backlog, share=_BACKLOG_SHARE)
        for line in lines:
            witness = Witness(
                self.now, self.jobs, ledger, line, self.began + self.seconds, self.reports
            )
            watch = self._watched(witness)
            # With the culprit stored, the finding has its final id tonight, not some night later.
            if self._measure([line], watch.culprits, share=1):
                watch = self._watched(witness)
            night.alarms += watch.found.alarms
            night.doubts += [*watch.found.doubts, *self._doubts_on_newest(line)]
            night.notes += watch.found.notes
        night.not_measured = self.now.not_measured
        night.postponed = len({*urgent, *backlog} - {*night.measured, *night.not_measured})
        seen = {*ledger.alarms, *(alarm.id for alarm in night.alarms)}
        if unknown := [name for name in self.settings.accepted if name not in seen]:
            night.notes.append(f"Accepted, but never reported: {', '.join(unknown)}.")

    def _measure(self, lines: Sequence[Followed], points: Sequence[Point], share: float) -> bool:
        lacking: dict[Point, list[Case]] = {}
        for line in lines:
            own = [point for point in points if point.line == line.name]
            lacking |= Holdings(line, self._records).lacking(own) if own else {}
        wanted = {point: lacking[point] for point in points if point in lacking}
        places = self.jobs.measure(wanted, self.began + share * self.seconds)
        for place in places:
            self.night.measured.append(place.point)
            if place != self.now.place(place.point):
                self.now.not_measured[place.point] = "its job ran on another machine or stack"
        if places:
            self._records = store.read_all(self.now.results).records
        return bool(places)

    def _watched(self, witness: Witness) -> Watch:
        watch = Watch(witness, Holdings(witness.line, self._records), self.settings.accepted)
        watch.run()
        return watch

    def _doubts_on_newest(self, line: Followed) -> list[str]:
        """A release with no wheel for this Python is no fault, but a commit that won't build is."""
        usable = [p for p in line.points if p.commit or p not in self.jobs.unavailable]
        if not usable:
            return [f"No release of {line.name} could be installed."]
        holdings, newest = Holdings(line, self._records), usable[-1]
        if holdings.lacking([newest]):
            reason = self.now.not_measured.get(newest, OUT_OF_TIME)
            return [f"The newest point, {newest}, is not measured: {reason}"]
        there = [m for kernel in holdings.curve.kernels for m in holdings.curve.at(kernel, newest)]
        if all(m.status == "skipped" for m in there):
            return [f"Every case was skipped at {newest}: {there[0].reason}"]
        return []
