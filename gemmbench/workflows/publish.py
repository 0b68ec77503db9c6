"""`gemmbench publish`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from gemmbench.model.history import History, Stored
from gemmbench.model.point import Point
from gemmbench.report import site
from gemmbench.report.site.remarks import Remarks
from gemmbench.stacks.branches import side_branches
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.releases import Releases
from gemmbench.store import asv_files, tracked_cases
from gemmbench.support.progress import say
from gemmbench.verdicts.alarms import Alarm
from gemmbench.workflows.accepted.alarms import alarms_on_record
from gemmbench.workflows.config import Config


def publish(
    config: Config,
    history: History,
    output: Path,
    add_explorer: Callable[[Path], bool],
    tonight: Sequence[Alarm] = (),
) -> None:
    """`add_explorer` writes asv's explorer to a folder, and says whether there is one.

    `tonight` are the alarms of the night that is ending, some of which are never stored.
    """
    damage = [*history.damage, *asv_files.damage_in(config.results)]
    for one in damage:
        say(f"Warning: {one}")
    # The page may be public, so it names a file from the results folder down.
    damage = [one._replace(path=one.path.relative_to(config.results)) for one in damage]
    records, abandoned = _branches_apart(config, history.records)
    tracked = tracked_cases.read(config.results)
    remarks = Remarks(
        alarms_on_record(config, tonight), Releases(config.results).yanked, config.results
    )
    site.write_site(output, History(records, damage), add_explorer, tracked, abandoned, remarks)


def _branches_apart(config: Config, records: list[Stored]) -> tuple[list[Stored], set[str]]:
    """The records with other branches on lines of their own, and those lines that are abandoned."""
    commits = {record.place.point for record in records if record.place.point.commit}
    repositories = Catalog(config.results, config.values).repositories if commits else {}
    moved: dict[Point, Point] = {}
    abandoned: set[str] = set()
    for line, repository in repositories.items():
        for branch in side_branches(repository, [p for p in commits if p.line == line]):
            moved |= {point: replace(point, line=branch.line) for point in branch.points}
            abandoned |= {branch.line} if branch.abandoned else set()
    if moved:
        records = [
            Stored(place._replace(point=moved.get(place.point, place.point)), measurement)
            for place, measurement in records
        ]
    return records, abandoned
