"""All lines as one repository: each line is a branch, and each release a tagged commit."""

import re
from collections.abc import Iterable

from asv.repo import NoSuchNameError, Repo
from asv.util import UserError

from gemmbench.asv_plugin import session
from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.stacks.stack import installed_point
from gemmbench.support.errors import UsageError


class ReleaseRepo(Repo):
    dvcs = "gemmbench"
    _default_branch = "cutlass"

    def __init__(self, url: str, mirror_path: str) -> None:
        self._session = session.current()
        self._project = self._session.project
        self._releases = self._project.catalog.releases
        self._may_refresh = False

    @classmethod
    def url_match(cls, url: str) -> bool:
        return False

    def pull(self) -> None:
        # Only a line that is then named is looked up, so publishing needs no network.
        self._may_refresh = True

    def point(self, commit: str) -> Point:
        if point := self._by_hash(commit):
            return point
        raise UserError(f"{commit} is not a release listed in {self._project.results}.")

    def get_range_spec(self, commit_a: str, commit_b: str) -> str:
        return f"{commit_a}..{commit_b}"

    def get_new_range_spec(self, latest_result: str, branch: str | None = None) -> str:
        ends = (self.get_hash_from_name(name) for name in (latest_result, branch))
        return self.get_range_spec(*ends)

    def get_hashes_from_range(self, range_spec: str) -> list[str]:
        ends = [self._by_hash(end) for end in range_spec.removesuffix("^!").split("..")]
        if len(ends) == 2 and ends[0] and ends[1] and ends[1].commit:
            points = self._resolve(f"{ends[1].line}{ends[0].commit}..{ends[1].commit}")
        elif len(ends) == 2 and ends[0] and ends[1]:
            # Hashes come from asv itself, which means what git would: the first is left out.
            points = [p for p in self._releases.on(ends[1].line) if ends[0] < p <= ends[1]]
        else:
            points = [ends[0]] if len(ends) == 1 and ends[0] else self._resolve(range_spec)
        if not self._line_named(range_spec):
            self._session.named.update(points)
        return [point.hash for point in reversed(points)]

    def get_hash_from_name(self, name: str | None) -> str:
        name = name or self._default_branch
        if line := self._line_named(name):
            return self._tip(line).hash
        if name.endswith(("^", "~", "~1")):
            return self.get_hash_from_parent(re.sub(r"(\^|~1?)$", "", name))
        if not (point := self._by_hash(name)):
            own = self._project.catalog.default
            if re.fullmatch("[0-9a-f]+", name) and not (own and own.find(name)):
                raise NoSuchNameError(name)
            if not (points := self._resolve(name)):
                raise NoSuchNameError(name)
            point = points[-1]
        self._session.named.add(point)
        return point.hash

    def get_hash_from_parent(self, name: str) -> str:
        point = self.point(self.get_hash_from_name(name))
        if point.commit:
            return self._resolve(f"{point.line}{point.commit}^")[0].hash
        earlier = [other for other in self._releases.on(point.line) if other < point]
        if not earlier:
            raise NoSuchNameError(f"{point}^")
        return self.get_hash_from_name(str(earlier[-1]))

    def get_name_from_hash(self, commit: str) -> str | None:
        point = self._by_hash(commit)
        return str(point) if point else None

    def get_date(self, commit: str) -> int:
        point = self.point(commit)
        if (date := self._project.date_of(point)) is None:
            raise UserError(f"{point} is in none of the suite's repositories.")
        return date

    def get_date_from_name(self, name: str) -> int:
        return self.get_date(self.get_hash_from_name(name))

    def get_tags(self) -> dict[str, str]:
        return {str(point): point.hash for point in sorted(self._releases.dates)}

    def get_branch_commits(self, branch: str | None) -> list[str]:
        line = self.get_branch_name(branch)
        return [point.hash for point in reversed(self._known()) if point.line == line]

    def get_new_branch_commits(self, branches: list[str], existing: Iterable[str]) -> list[str]:
        for branch in branches:
            self._resolve(branch)
        return list(super().get_new_branch_commits(branches, existing))

    def get_revisions(self, commits: Iterable[str]) -> dict[str, int]:
        order = {point.hash: index for index, point in enumerate(self._known())}
        return {commit: order[commit] for commit in commits if commit in order}

    def _line_named(self, text: str) -> str | None:
        """asv also asks about hashes of its own, which must not be taken for packages."""
        is_hash = re.fullmatch("[0-9a-f]{6,40}", text)
        return None if is_hash else self._project.catalog.whole_line(text)

    def _tip(self, line: str) -> Point:
        """The newest release, or the installed one where another would take gigabytes."""
        if not (known := self._resolve(line, refresh=not self._releases.on(line))):
            raise NoSuchNameError(line)
        installed = installed_point(line) if lines.get(line).large else None
        return installed if installed and installed in known else known[-1]

    def _resolve(self, text: str, *, refresh: bool = True) -> list[Point]:
        try:
            points = self._project.resolve(text, refresh=refresh and self._may_refresh)
        except UsageError as error:
            raise UserError(str(error)) from None
        self._session.commits |= {point.hash: point for point in points if point.commit}
        return points

    def _by_hash(self, prefix: str) -> Point | None:
        if not re.fullmatch("[0-9a-f]{6,40}", prefix):
            return None
        if point := self._session.commits.get(prefix):
            return point
        return next((point for point in self._known() if point.hash.startswith(prefix)), None)

    def _known(self) -> list[Point]:
        commits = self._session.stored_commits | self._session.commits
        return sorted([*self._releases.dates, *commits.values()])
