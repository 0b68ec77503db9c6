"""The site: our page and findings.json, in front of asv's explorer."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import jinja2

from gemmbench.errors import UsageError
from gemmbench.files import write_json, write_text
from gemmbench.report import words
from gemmbench.store import History
from gemmbench.verdicts.changes import changes_of, severity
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


def write_site(folder: Path, history: History, add_explorer: Callable[[Path], bool]) -> None:
    """Builds beside the old site, and then replaces only the files that make up a site."""
    require_replaceable(folder)
    curves = [(curve, changes_of(curve)) for curve in curves_of(history.records)]
    changes = sorted((change for _, found in curves for change in found), key=severity)
    findings = [change for change in changes if change.is_regression]
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
    with tempfile.TemporaryDirectory(dir=folder, prefix=".building-") as scratch:
        explorer = Path(scratch, "explorer")
        has_explorer = add_explorer(explorer)
        page = templates.get_template("index.html").render(
            findings=findings,
            improvements=[
                c for c in changes if c.kind in ("faster", "more accurate", "turned right")
            ],
            curves=curves,
            damage=len(history.damage),
            has_explorer=has_explorer,
            words=words,
        )
        shutil.rmtree(folder / "explorer", ignore_errors=True)
        if has_explorer:
            explorer.rename(folder / "explorer")
    write_text(folder / "index.html", page)
    write_json(folder / "findings.json", {"schema": 1, "findings": [c.finding() for c in findings]})
