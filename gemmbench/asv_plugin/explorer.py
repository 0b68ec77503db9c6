"""asv's explorer, for the site."""

import contextlib
import io
import logging
from pathlib import Path

import asv.config
from asv.commands.publish import Publish
from asv.console import log

from gemmbench.asv_plugin import hooks, session
from gemmbench.asv_plugin.explorer_scripts import mend_error_page
from gemmbench.store.asv_files import UNLOADABLE
from gemmbench.support.progress import say
from gemmbench.workflows.config import Config


def write_explorer(config: Config, folder: Path) -> bool:
    """False if asv has nothing to draw, or cannot: our own page does not depend on it."""
    if not any(config.results.glob("*/machine.json")):
        return False
    hooks.install()
    conf = asv.config.Config.from_json(config.values | {"html_dir": str(folder)})
    session.begin(conf)
    try:
        with contextlib.redirect_stdout(io.StringIO()), log.set_level(logging.ERROR):
            Publish.run(conf, pull=False)
    except UNLOADABLE as error:
        say(f"The site has no graphs, since asv could not read its files: {error}")
        return False
    mend_error_page(folder)
    return True
