"""A search along a route, and on into a merged branch or a submodule."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from gemmbench.model.point import Point
from gemmbench.support.errors import Unavailable
from gemmbench.support.progress import plain, say
from gemmbench.verdicts import search
from gemmbench.verdicts.search import Mark
from gemmbench.workflows.bisect.journal import Journal
from gemmbench.workflows.bisect.lookahead import NEXT_POINTS, LookAhead
from gemmbench.workflows.bisect.route import Route
from gemmbench.workflows.bisect.trials import Trials

# Fresh workers in which the sound side of the final pair must stay sound.
_REPEATS, _REPEATS_IF_FLAKY = 3, 10
_MOST_RESTARTS = 4


@dataclass(frozen=True)
class Bracket:
    """The points of a route on each side of a change, older first."""

    route: Route
    before: Point
    after: Point
    backwards: bool  # it lies on the first end's own branch, so the change is the opposite one
    hidden: list[Point]  # those between the two, which could not tell
    # Each submodule that was entered, with the pair of commits that moved it.
    through: list[tuple[str, Point, Point]] = field(default_factory=list)


@dataclass
class Walk:
    trials: Trials
    journal: Journal
    ahead: LookAhead
    flaky: bool = False
    tried: dict[str, str] = field(default_factory=dict)  # each point's account, by hash

    def find(self, route: Route) -> Bracket:
        found = self._bracket(route)
        return found if found.hidden else self._inside_submodule(self._inside_merge(found))

    def _bracket(self, route: Route) -> Bracket:
        points = route.points
        ends: dict[int, Mark] = {0: "good", len(points) - 1: "bad"}
        stored = self.journal.marks
        marks = {i: stored[p.hash] for i, p in enumerate(points) if p.hash in stored} | ends
        for index in marks:
            self.tried.setdefault(points[index].hash, "")
        if route.turn not in marks:
            say("The ends are on two branches, so their merge base comes first.")
            marks[route.turn] = self._try(route, points[route.turn])
        for _ in range(_MOST_RESTARTS):
            self._narrow(route, marks)
            if self._holds(route, marks, ends):
                break
        else:
            self._narrow(route, marks)
        good, bad = search.bracket(marks)
        backwards = bad <= route.turn
        before, after = (points[bad], points[good]) if backwards else (points[good], points[bad])
        return Bracket(route, before, after, backwards, points[good + 1 : bad])

    def _narrow(self, route: Route, marks: dict[int, Mark]) -> None:
        while coming := search.likely_points(marks, 1 + self.ahead.room(route)):
            point, *likely = (route.points[index] for index in coming)
            left = f" (about {search.steps_left(marks)} left)"
            marks[coming[0]] = self._try(route, point, likely, progress=left)
        self.ahead.want(route, [])

    def _holds(self, route: Route, marks: dict[int, Mark], ends: dict[int, Mark]) -> bool:
        """Measures the final pair again. If it does not hold, the marks are set to search on."""
        followed, (good, bad) = self.trials.followed, search.bracket(marks)
        if followed.of_speed:
            return True  # the closing comparison repeats it in fresh workers
        sound, faulty = (good, bad) if followed.kind == "broke" else (bad, good)
        if not self.flaky:
            # The closing comparison is one more repeat of each.
            self.ahead.start_workers([route.points[i] for i in (faulty, *[sound] * (_REPEATS - 1))])
            self.flaky = self._again(route, faulty, 1) == marks[sound]
            if not self.flaky and self._again(route, sound, _REPEATS - 1) != marks[faulty]:
                return True
            say("The fault comes and goes, so each point is now measured several times.")
            self.flaky = True
        if sound in ends or self._again(route, sound, _REPEATS_IF_FLAKY) != marks[faulty]:
            return True
        # Seeing the fault is proof, and not seeing it was luck.
        lucky = [i for i, mark in marks.items() if mark == marks[sound] and i not in ends]
        for index in lucky:
            del marks[index]
            self.journal.marks.pop(route.points[index].hash, None)
        marks[sound] = marks[faulty]
        return False

    def _again(self, route: Route, index: int, repeats: int) -> Mark:
        point = route.points[index]
        tried = self.trials.at(lambda: self.ahead.stacks(route, point)[0], repeats)
        say(plain(f"Again, {point}: {tried.account}"))
        return tried.mark

    def _try(
        self, route: Route, point: Point, likely: Sequence[Point] = (), progress: str = ""
    ) -> Mark:
        self.ahead.want(route, [point], likely)
        if not self.trials.followed.of_speed:
            self.ahead.start_workers([point, *likely[:NEXT_POINTS]])
        repeats = _REPEATS_IF_FLAKY if self.flaky else 1
        mark, account = self.trials.at(lambda: self.ahead.stacks(route, point)[0], repeats)
        self.tried[point.hash] = account
        self.journal.note(point.hash, mark)
        stepped = "stepping round it, since " * (mark == "unknown")
        say(plain(f"Point {len(self.tried)}{progress}, {point}: {stepped}{account}"))
        return mark

    def _inside_merge(self, found: Bracket) -> Bracket:
        route, (repository, before) = found.route, (found.route.repository, found.before)
        parents = repository.parents(found.after) if repository else []
        changed: Mark = "good" if found.backwards else "bad"
        for parent in (parent for parent in parents if parent.commit != before.commit):
            if not (repository and repository.merge_base(before, parent)):
                continue
            if (self.journal.marks.get(parent.hash) or self._try(route, parent)) == changed:
                say(f"{found.after} is a merge, so the search goes on in what it merged.")
                ends = (parent, before) if found.backwards else (before, parent)
                inner = self._bracket(route.along(*ends))
                # The other way round, it would name a change that the merge did not bring.
                if inner.backwards == found.backwards and not inner.hidden:
                    return self._inside_merge(inner)
        return found

    def _inside_submodule(self, found: Bracket) -> Bracket:
        try:
            entered = found.route.into_submodule(found.before, found.after)
        except Unavailable as reason:
            say(f"The search cannot go on inside the submodule: {reason}")
            return found
        if entered is None:
            return found
        path, route = entered
        say(plain(f"{found.after} only moves {path}, so the search goes on inside it."))
        if found.backwards:
            route = route.along(route.points[-1], route.points[0])
        inner = self.find(route)
        return replace(inner, through=[(path, found.before, found.after), *inner.through])
