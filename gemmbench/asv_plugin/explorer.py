"""asv's explorer, for the site."""

import contextlib
import functools
import io
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from unittest import mock

import asv.config
from asv import step_detect
from asv.commands.publish import Publish
from asv.console import log
from asv.graph import Graph

from gemmbench.asv_plugin import hooks, session
from gemmbench.asv_plugin.explorer_scripts import mend_error_page
from gemmbench.store.asv_files import UNLOADABLE
from gemmbench.support.progress import say
from gemmbench.workflows.config import Config

_ASV_THRESHOLD = 0.05  # the least step that it lists as a regression, unless it is configured


def write_explorer(config: Config, folder: Path) -> bool:
    """False if asv has nothing to draw, or cannot: our own page does not depend on it."""
    if not any(config.results.glob("*/machine.json")):
        return False
    hooks.install()
    conf = asv.config.Config.from_json(config.values | {"html_dir": str(folder)})
    session.begin(conf)
    try:
        with (
            contextlib.redirect_stdout(io.StringIO()),
            log.set_level(logging.ERROR),
            _flat_series_unsearched(conf.regressions_thresholds.values()),
            # asv asks for a graph's steps once for each problem, and each answer walks them all.
            mock.patch.object(Graph, "get_steps", functools.cache(Graph.get_steps)),
        ):
            Publish.run(conf, pull=False)
    except UNLOADABLE as error:
        say(f"The site has no graphs, since asv could not read its files: {error}")
        return False
    mend_error_page(folder)
    return True


def _flat_series_unsearched(thresholds: Iterable[float]) -> contextlib.AbstractContextManager[Any]:
    """Most of asv's time goes in searching for steps, even where none could be a regression."""
    search = step_detect.solve_potts_autogamma
    limit = 1 + min([_ASV_THRESHOLD, *map(float, thresholds)])

    def unless_flat(y: list[float], w: list[float]) -> Any:
        if not y or max(y) > limit * min(y):
            return search(y, w)
        whole, last = step_detect.get_mu_dist(y, w), len(y) - 1
        return [len(y)], [whole.mu(0, last)], [whole.dist(0, last)], None

    return mock.patch.object(step_detect, "solve_potts_autogamma", unless_flat)
