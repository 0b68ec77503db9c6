"""Bisect's reports, which wait in the cache: the ledger keeps a search from being made twice."""

import hashlib
import os
import shutil
from pathlib import Path

from gemmbench.stacks.cache import cache_dir
from gemmbench.verdicts.alarms import Night

_IN_THE_SITE = "bisected"


def reports_of(results: Path) -> Path:
    """It outlasts a night that is killed before its site is built."""
    return cache_dir("reports", hashlib.sha256(os.fsencode(results.resolve())).hexdigest()[:16])


def add_reports(results: Path, output: Path, night: Night) -> None:
    """Copies the bisect reports of tonight's alarms into the site, and notes where they are."""
    reports = reports_of(results)
    for alarm in night.alarms:
        if (reports / alarm.id).is_dir():
            inside = f"{_IN_THE_SITE}/{alarm.id}"
            shutil.copytree(reports / alarm.id, output / inside, dirs_exist_ok=True)
            night.notes.append(f"A report to send upstream is in the site's {inside}.")
