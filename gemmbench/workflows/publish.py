"""`gemmbench publish`."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmbench import store
from gemmbench.asv_plugin import driver, explorer
from gemmbench.model.history import History, Stored
from gemmbench.model.point import Point
from gemmbench.report import site
from gemmbench.stacks.branches import side_branches
from gemmbench.stacks.catalog import Catalog
from gemmbench.store import tracked_cases
from gemmbench.support.errors import UsageError
from gemmbench.support.progress import say


def publish(results: Path | None, output: Path) -> int:
    conf = driver.load_config(results)
    if not Path(conf.results_dir).is_dir():
        raise UsageError(f"There is no folder {conf.results_dir}. Run gemmbench track first.")
    write_site(conf, store.read_all(Path(conf.results_dir)), output)
    return 0


def write_site(conf: Any, history: History, output: Path) -> None:
    results = Path(conf.results_dir)
    damage = [*history.damage, *driver.damaged_files(results)]
    for message in damage:
        say(f"Warning: {message}")
    # The page may be public, so it names a file from the results folder down.
    damage = [message.removeprefix(f"{results}/") for message in damage]
    records, abandoned = _branches_apart(conf, history.records)
    history, add_explorer = History(records, damage), functools.partial(_add_explorer, conf)
    site.write_site(output, history, add_explorer, tracked_cases.read(results), abandoned)
    print(f"The site is at {output / 'index.html'}")


def _branches_apart(conf: Any, records: list[Stored]) -> tuple[list[Stored], set[str]]:
    """The records with other branches on lines of their own, and those lines that are abandoned."""
    commits = {record.place.point for record in records if record.place.point.commit}
    repositories = Catalog(Path(conf.results_dir), vars(conf)).repositories if commits else {}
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


def _add_explorer(conf: Any, folder: Path) -> bool:
    if published := driver.publish_explorer(conf, folder):
        explorer.show_every_line(folder)
    return published
