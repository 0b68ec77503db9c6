"""Running asv from gemmbench's own commands."""

import contextlib
import io
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asv import util
from asv.commands.publish import Publish
from asv.commands.run import Run
from asv.config import Config
from asv.console import log

from gemmbench.asv_plugin import hooks, session
from gemmbench.asv_plugin.benchmarks import class_name
from gemmbench.asv_plugin.environment import result_path
from gemmbench.model.history import Place
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.stacks import lines
from gemmbench.support.errors import UsageError
from gemmbench.support.progress import say

_CONFIG_FILES = ("asv.conf.json", "asv.conf.jsonc")
_DEFAULTS = {
    **{"project": "gemmbench", "repo": ".", "dvcs": "gemmbench", "branches": list(lines.names())},
    **{"environment_type": "gemmbench", "launch_method": "forkserver"},
}


def load_config(results: Path | None) -> Any:
    """This folder's asv.conf.json, or the defaults if it has none."""
    hooks.install()
    try:
        has_file = any(Path(name).exists() for name in _CONFIG_FILES)
        conf = Config.load() if has_file else Config.from_json({**_DEFAULTS, "benchmark_dir": ""})
    except (util.UserError, TypeError, AttributeError, ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise UsageError(f"asv.conf.json cannot be used: {cause}") from None
    if (conf.dvcs, conf.environment_type) != ("gemmbench", "gemmbench"):
        raise UsageError(
            'This folder\'s asv.conf.json is not a gemmbench suite: its "dvcs" and '
            '"environment_type" must both be "gemmbench". Run from another folder.'
        )
    conf.results_dir = str(results or conf.results_dir)
    if Path(conf.results_dir).is_file():
        raise UsageError(f"{conf.results_dir} is a file, where the results folder should be.")
    return conf


def run(conf: Any, points: list[Point]) -> None:
    try:
        with _quiet():
            Run.run(conf, range_spec=[point.hash for point in points], pull=False)
    except util.UserError as error:
        if str(error) == "Interrupted.":
            raise KeyboardInterrupt from None
        raise UsageError(f"asv stopped: {error}") from None


def lacks(results: Path, place: Place, measurements: list[Measurement]) -> bool:
    """Whether asv's file is behind the whole measurements, as a kill between the two leaves it."""
    try:
        rows = json.loads(result_path(results, place).read_text())["results"]
        errors = {
            (name.split(".")[-2], version or "any", problem): value
            for name, (values, (problems,), version, *_) in rows.items()
            if name.endswith(".track_error")
            for problem, value in zip(problems, values or (), strict=False)
        }
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        errors = {}
    return any(
        all(
            errors.get((class_name(m.kernel), version, repr(m.problem))) != m.error
            for version in (m.fingerprint, "any")
        )
        for m in measurements
        if m.error is not None
    )


def damaged_files(results: Path) -> list[str]:
    """asv passes over these in silence."""
    damage = []
    for path in sorted(results.glob("*/*.json")):
        try:
            json.loads(path.read_bytes())
        except (OSError, ValueError, RecursionError):
            damage.append(f"{path} is damaged, so asv's explorer lacks its figures.")
    return damage


def publish_explorer(conf: Any, folder: Path) -> bool:
    """False if asv has nothing to draw, or cannot: our own page does not depend on it."""
    if not any(Path(conf.results_dir).glob("*/machine.json")):
        return False
    session.for_config(conf)
    conf.html_dir = str(folder)
    try:
        with _quiet():
            Publish.run(conf, pull=False)
    except (util.UserError, ValueError, KeyError, TypeError, AttributeError) as error:
        say(f"The site has no graphs, since asv could not read its files: {error}")
        return False
    return True


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """asv prints a table for each benchmark, and gemmbench has its own report."""
    output = io.StringIO()
    try:
        with contextlib.redirect_stdout(output), log.set_level(logging.ERROR):
            yield
    except util.UserError:
        say(output.getvalue().strip())
        raise
