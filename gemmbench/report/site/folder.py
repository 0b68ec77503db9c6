"""Writing the site's folder, and nothing of anyone else's in it."""

import shutil
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from gemmbench.model.history import History, TrackedCases
from gemmbench.report import words
from gemmbench.report.site.launched import copy_listings
from gemmbench.report.site.links import bisect_command
from gemmbench.report.site.page import render
from gemmbench.report.site.remarks import Remarks
from gemmbench.stacks import listings
from gemmbench.support.errors import UsageError
from gemmbench.support.files import scratch_folder, write_json, write_text
from gemmbench.verdicts.changes import Change, changes_of, severity
from gemmbench.verdicts.history import curves_of

_MARKER = ".gemmbench-site"


def require_replaceable(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Choose a folder for the site with -o.")
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise UsageError(
            f"{folder} holds files that gemmbench did not put there, so it is left alone. "
            "Choose another folder with -o."
        )


def write_site(
    folder: Path,
    history: History,
    add_explorer: Callable[[Path], bool],
    tracked_cases: TrackedCases | None = None,
    abandoned: Container[str] = (),
    remarks: Remarks | None = None,
) -> None:
    """Builds beside the old site, and then replaces only the files that make up a site."""
    require_replaceable(folder)
    remarks = remarks or Remarks()
    curves = curves_of(history.records, tracked_cases, abandoned)
    changes = sorted((change for curve in curves for change in changes_of(curve)), key=severity)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    with scratch_folder(folder, ".building-") as scratch:
        has_explorer = add_explorer(scratch / "explorer")
        damage = list(map(str, history.damage))
        copied = copy_listings(changes, remarks.results, scratch / listings.FOLDER)
        page = render(
            curves, changes, damage, has_explorer=has_explorer, remarks=remarks, listed_code=copied
        )
        for name, is_made in {"explorer": has_explorer, listings.FOLDER: copied}.items():
            shutil.rmtree(folder / name, ignore_errors=True)
            if is_made:
                (scratch / name).rename(folder / name)
    write_text(folder / "index.html", page)
    findings = [_row(change) for change in changes if change.is_regression]
    unclear = [_row(change) for change in changes if change.is_unclear]
    write_json(folder / "findings.json", {"schema": 1, "findings": findings, "unclear": unclear})


def _row(change: Change) -> dict[str, Any]:
    return change.finding() | {
        "change": change.kind,
        "problems": [step.after.problem for step in change.steps],
        "stack": change.curve.stack,
        "sentence": words.sentence(change),
        "bisect": bisect_command(change),
    }
