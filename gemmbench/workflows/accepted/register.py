"""All that a suite has accepted, and which of it bears on two stacks."""

import contextlib
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import json5

from gemmbench import store
from gemmbench.stacks import git
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.repository import Repository
from gemmbench.support.errors import UsageError
from gemmbench.verdicts.acceptance import Acceptance, Between
from gemmbench.workflows.accepted.alarms import acceptances_of, alarms_on_record, as_measured_again
from gemmbench.workflows.accepted.crossing import Ends, crosses_commits, crosses_versions
from gemmbench.workflows.accepted.entries import cases_of, reasons_of
from gemmbench.workflows.config import FILES, Config


def config_file() -> Path | None:
    return next((file.resolve() for file in FILES if file.is_file()), None)


class Register:
    def __init__(self, config: Config, catalog: Catalog) -> None:
        """Raises UsageError if asv.conf.json's lists are damaged."""
        self._config, self._catalog = config, catalog
        self.reasons, self.cases = reasons_of(config.values), cases_of(config.values)
        self._committed: dict[str, dict[str, Any]] = {}  # asv.conf.json, by commit

    @property
    def every(self) -> list[Acceptance]:
        return [*self.cases.values(), *(one for _, one in self._of_alarms)]

    def crossed(self, between: Between, ids: Sequence[str]) -> list[Acceptance]:
        """Those of these cases whose change the old stack lacks, and the new one may have."""
        wanted = set(ids)
        return [
            one for one in self.cases.values() if one.id in wanted and self.crosses(one, between)
        ] + [
            as_measured_again(one, between)
            for alarm, one in self._of_alarms
            if one.id in wanted and self.crosses(one, between, alarm)
        ]

    def crosses(self, one: Acceptance, between: Between, alarm: str = "") -> bool:
        """`alarm` is the id by which it was accepted, if that is not its case's."""
        shared = [name for name in one.between if name in between]
        if not shared:
            return not (one.between or between)
        return any(self._crosses_on(name, one, between[name], alarm) for name in shared)

    @cached_property
    def _of_alarms(self) -> list[tuple[str, Acceptance]]:
        if not self.reasons:
            return []
        records = store.read_all(self._config.results).records
        alarms = (alarm for alarm in alarms_on_record(self._config) if alarm.id in self.reasons)
        return [(alarm.id, one) for alarm in alarms for one in acceptances_of(alarm, records)]

    def _crosses_on(self, name: str, one: Acceptance, compared: Ends, alarm: str) -> bool:
        accepted = one.between[name]
        if not name.endswith("@"):
            return crosses_versions(accepted, compared)
        if not (repository := self._catalog.repositories.get(name)):
            return accepted[0] == compared[0]
        is_recorded_at = partial(self._is_recorded_at, repository, one, alarm)
        return crosses_commits(repository, accepted, compared, _path_in(repository), is_recorded_at)

    def _is_recorded_at(
        self, repository: Repository, one: Acceptance, alarm: str, commit: str
    ) -> bool:
        if commit not in self._committed:
            text = git.maybe(repository.folder, "show", f"{commit}:{_path_in(repository)}")
            self._committed[commit] = {}
            with contextlib.suppress(ValueError, TypeError):
                self._committed[commit] = dict(json5.loads(text))
        try:
            if alarm:
                return alarm in reasons_of(self._committed[commit])
            then = cases_of(self._committed[commit]).values()
        except UsageError:
            return True  # in doubt, an alarm is safer than silence
        return any((other.id, other.between) == (one.id, one.between) for other in then)


def _path_in(repository: Repository) -> str | None:
    file, top = config_file(), repository.work_tree
    return file.relative_to(top).as_posix() if file and top and file.is_relative_to(top) else None
