"""`gemmbench publish`."""

import functools
from pathlib import Path
from typing import Any

from gemmbench import store
from gemmbench.asv_plugin import driver
from gemmbench.errors import UsageError
from gemmbench.report import site
from gemmbench.report.progress import say


def publish(results: Path | None, output: Path) -> int:
    conf = driver.load_config(results)
    if not Path(conf.results_dir).is_dir():
        raise UsageError(f"There is no folder {conf.results_dir}. Run gemmbench track first.")
    write_site(conf, store.read_all(Path(conf.results_dir)), output)
    return 0


def write_site(conf: Any, history: store.History, output: Path) -> None:
    for message in history.damage:
        say(f"Warning: {message}")
    site.write_site(output, history, functools.partial(driver.publish_explorer, conf))
    print(f"The site is at {output / 'index.html'}")
