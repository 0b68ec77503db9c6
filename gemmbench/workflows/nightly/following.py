"""The lines that a night follows, and what the results hold of each."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from gemmbench.model.history import Place, Stored
from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.stack import installed_point
from gemmbench.support.errors import Unavailable, UsageError
from gemmbench.verdicts.agenda import Agenda, agenda_of, followed_part
from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.history import Curve, curves_of
from gemmbench.verdicts.probing import lacking_cases
from gemmbench.verdicts.stack_changes import EarlierStack, earlier_stacks, stack_name
from gemmbench.workflows.nightly.commits import worth_measuring
from gemmbench.workflows.nightly.settings import Settings
from gemmbench.workflows.project import Project


@dataclass(frozen=True)
class FollowedLine:
    name: str
    points: list[Point]  # oldest first
    known: dict[str, Point]  # by name: the whole line, less what a force-push has left behind
    pin: Point | None
    cases: list[Case]
    device: str
    place: Place  # of the newest point
    quick: bool = False  # whether tonight runs only the quick probes

    @cached_property
    def stack(self) -> str:
        gpu = find_gpu() if self.device == "cuda" else None
        return stack_name(self.place.curve, gpu.driver if gpu else None)


class StoredLine:
    """One line's stored measurements of tonight's cases, on this machine."""

    def __init__(self, line: FollowedLine, records: Sequence[Stored]) -> None:
        keys = {case.key for case in line.cases}
        self._line = line
        self._records = [
            record
            for record in records
            if (record.place.point.line, record.place.machine) == (line.name, line.place.machine)
            and record.measurement.key in keys
            and str(record.place.point) in line.known
        ]
        self._curves = curves_of(self._records)
        here = (curve for curve in self._curves if curve.stack == line.place.curve)
        self.curve = next(here, Curve(line.place.machine, line.name, line.place.curve))

    @cached_property
    def earlier(self) -> list[EarlierStack]:
        return earlier_stacks(self._records, self._line.stack)

    def lacking(self, points: Sequence[Point]) -> dict[Point, list[Case]]:
        """On the current stack."""
        cases, quick = self._line.cases, self._line.quick
        absent = {p: lacking_cases(cases, self.at(p), quick=quick) for p in points}
        return {point: cases for point, cases in absent.items() if cases}

    def at(self, point: Point) -> dict[tuple[str, str, str], Measurement]:
        """On the current stack."""
        return {m.key: m for kernel in self.curve.kernels for m in self.curve.at(kernel, point)}

    @cached_property
    def anchors(self) -> list[Point]:
        """The points against which the newest is held."""
        # An open finding must be found again on a new stack, or the update would silence it.
        ends = [
            end
            for curve in self._curves
            if curve is not self.curve
            for change in changes_of(curve)
            if change.is_regression and not change.fixed_in
            for end in (change.after, change.before)
        ]
        return [p for p in (*(stack.point for stack in self.earlier), self._line.pin, *ends) if p]

    def agenda(self) -> Agenda:
        line, anchors = self._line, self.anchors
        stored = {(place.point, measurement.key) for place, measurement in self._records}
        done = {p for p in line.points if all((p, case.key) in stored for case in line.cases)}
        done -= {
            p for p in done if any(m.lightly_judged or m.undecided for m in self.at(p).values())
        }
        return agenda_of(line.points, anchors, self.lacking([*line.points, *anchors]), done)


def lines_to_follow(
    project: Project,
    settings: Settings,
    records: Sequence[Stored],
    doubts: list[str],
) -> list[FollowedLine]:
    """A line that cannot be followed adds to `doubts`, so that the others still are."""
    pins = _pins(project, settings.pins)
    # First, since a kernels file may import only at the commits that have been named.
    own = [] if settings.follow else list(project.catalog.repositories)
    if own and project.only_replays:  # which a model's own commits cannot change
        own = [name for name in own if not project.edits_kernels(name)]
    chosen = _resolved(project, own or settings.follow, pins, records, doubts)
    if not settings.follow:
        chosen |= _resolved(
            project,
            _libraries_in_use(project, pins, has_others=bool(chosen)),
            pins,
            records,
            doubts,
        )
    cases = project.cases_by_line(chosen) if chosen else {}
    followed = []
    for name, points in chosen.items():
        device = project.device_of(name)
        if all(case.why_not(device) for case in cases[name]):
            if settings.follow and (cases[name] or not project.request.match):
                doubts.append(f"No kernel that uses {name} runs here, on {device}.")
            continue
        pin, releases = pins.get(name), project.catalog.releases
        whole = releases.on(name) or project.resolve(name, refresh=False)
        known = {str(point): point for point in (*whole, *points, pin) if point}
        place, quick = project.place(points[-1]), project.request.quick
        followed.append(FollowedLine(name, points, known, pin, cases[name], device, place, quick))
        doubts += filter(None, [releases.unseen().get(name)])
    return followed


def _resolved(
    project: Project,
    texts: Sequence[str],
    pins: dict[str, Point],
    records: Sequence[Stored],
    doubts: list[str],
) -> dict[str, list[Point]]:
    chosen: dict[str, list[Point]] = {}
    for text in texts:
        try:
            points = project.resolve(text)
        except Unavailable as reason:
            doubts.append(f"{text} cannot be followed: {reason}")
            continue
        if not points:
            continue
        line, is_whole = points[0].line, text.endswith("@") or project.catalog.whole_line(text)
        if repository := project.catalog.repositories.get(line):
            points = worth_measuring(points, repository, project.results)
        if is_whole:
            machine = project.place(points[-1]).machine
            stored = (place.point for place, _ in records if place.machine == machine)
            installed = None if points[0].commit else installed_point(line)
            points = followed_part(points, (*stored, pins.get(line), installed))
        chosen[line] = sorted({*chosen.get(line, ()), *points})
    return chosen


def _libraries_in_use(project: Project, pins: dict[str, Point], *, has_others: bool) -> list[str]:
    """Those that a kernel names, and that are installed or pinned."""
    texts = []
    used = (name for suite in project.suites for spec in suite.specs for name in spec.uses)
    pinned = (name for name, pin in pins.items() if not pin.commit)
    for name in dict.fromkeys([*lines.names(), *map(lines.owner_of, used), *pinned]):
        device, installed = project.device_of(name), installed_point(name)
        specs = [spec for suite in project.suites for spec in suite.specs if device in spec.devices]
        named = any(name in map(lines.owner_of, spec.uses) for spec in specs)
        if not (name in pins or (installed and named)):
            continue
        # Another torch takes gigabytes, so only the installed one is followed unasked.
        texts.append(str(installed or pins[name]) if lines.get(name).large else name)
    torch = installed_point("torch")
    return texts or ([] if has_others or not torch else [str(torch)])


def _pins(project: Project, texts: Sequence[str]) -> dict[str, Point]:
    pins: dict[str, Point] = {}
    for text in texts:
        points = project.resolve(text)
        if len(points) != 1 or points[0].line in pins:
            raise UsageError(
                f"asv.conf.json: a pin is one point, such as cutlass-3.8.0, and a line has at most "
                f"one. {text!r} breaks that."
            )
        pins[points[0].line] = points[0]
    return pins
