"""`gemmbench publish`."""

import functools
from pathlib import Path
from typing import Any

from gemmbench import store
from gemmbench.asv_plugin import driver, explorer
from gemmbench.errors import UsageError
from gemmbench.report import site
from gemmbench.report.progress import say
from gemmbench.stacks.branches import side_branches
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.lines import Point


def publish(results: Path | None, output: Path) -> int:
    conf = driver.load_config(results)
    if not Path(conf.results_dir).is_dir():
        raise UsageError(f"There is no folder {conf.results_dir}. Run gemmbench track first.")
    write_site(conf, store.read_all(Path(conf.results_dir)), output)
    return 0


def write_site(conf: Any, history: store.History, output: Path) -> None:
    for message in history.damage:
        say(f"Warning: {message}")
    # The page may be public, so it names a file from the results folder down.
    damage = [message.removeprefix(f"{Path(conf.results_dir)}/") for message in history.damage]
    history = store.History(_branches_apart(conf, history.records), damage)
    site.write_site(output, history, functools.partial(_add_explorer, conf))
    print(f"The site is at {output / 'index.html'}")


def _branches_apart(conf: Any, records: list[store.Stored]) -> list[store.Stored]:
    commits = {record.place.point for record in records if record.place.point.commit}
    repositories = Catalog(Path(conf.results_dir), vars(conf)).repositories if commits else {}
    moved: dict[Point, Point] = {}
    for line, repository in repositories.items():
        moved |= side_branches(repository, (point for point in commits if point.line == line))
    if not moved:
        return records
    return [
        store.Stored(place._replace(point=moved.get(place.point, place.point)), measurement)
        for place, measurement in records
    ]


def _add_explorer(conf: Any, folder: Path) -> bool:
    if published := driver.publish_explorer(conf, folder):
        explorer.show_every_line(folder)
    return published
