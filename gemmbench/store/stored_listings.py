"""Machine code beside the measurements, gzipped: as plain text it is three times their size."""

import gzip
import zlib
from pathlib import Path

from gemmbench.stacks.listings import FOLDER
from gemmbench.support.files import replacing

PATTERN = f"*/{FOLDER}/*.sass.gz"


def write(results: Path, machine: str, name: str, text: str) -> None:
    with replacing(_path(results, machine, name)) as partial:
        # With no date in it, the same code is the same file to git.
        partial.write_bytes(gzip.compress(text.encode(), mtime=0))


def read(results: Path, machine: str, name: str) -> str:
    """Empty if it is missing or damaged, since a finding stands without it."""
    try:
        return gzip.decompress(_path(results, machine, name).read_bytes()).decode(errors="replace")
    except (OSError, EOFError, zlib.error):
        return ""


def _path(results: Path, machine: str, name: str) -> Path:
    return results / machine / FOLDER / f"{name}.gz"
