"""The fixed table of tile configurations. Nothing is tuned during a run.

tiles.json maps a kernel, then "ARCH CLASS", to a tile. Either word may be "any".
"""

import contextlib
import functools
import json
from collections.abc import Iterator
from pathlib import Path

from gemmbench.model.measurement import Tile
from gemmbench.support.files import write_text

TABLE_PATH = Path(__file__).with_name("tiles.json")
_FORMAT = 1
_DECODE_ROWS = 32
_SMALL_OUTPUT = 2**21  # too few of the largest tiles to fill a GPU

_on_trial: Tile | None = None


@functools.cache
def table() -> dict[str, dict[str, Tile]]:
    rows: dict[str, dict[str, Tile]] = json.loads(TABLE_PATH.read_text())["tiles"]
    return rows


def shape_class(m: int, n: int) -> str:
    if m <= _DECODE_ROWS:
        return "decode"
    return "small" if m * n <= _SMALL_OUTPUT else "large"


def choose(kernel: str, arch: int, m: int, n: int) -> Tile:
    if kernel not in table():
        return {}
    if _on_trial is not None:
        return _on_trial
    rows = table()[kernel]
    keys = (f"{a} {c}" for a in (f"sm{arch}", "any") for c in (shape_class(m, n), "any"))
    return next(rows[key] for key in keys if key in rows)


@contextlib.contextmanager
def trying(tile: Tile | None) -> Iterator[None]:
    """Puts `tile` in the table's place, for the search."""
    global _on_trial
    _on_trial = tile
    try:
        yield
    finally:
        _on_trial = None


def save(rows: dict[str, dict[str, Tile]]) -> None:
    """Writes one tile a line, so that a change reads well as a diff."""
    blocks = [
        f' "{kernel}": {{\n'
        + ",\n".join(f'  "{key}": {json.dumps(tile)}' for key, tile in sorted(tiles.items()))
        + "\n }"
        for kernel, tiles in sorted(rows.items())
    ]
    write_text(TABLE_PATH, f'{{"format": {_FORMAT}, "tiles": {{\n' + ",\n".join(blocks) + "\n}}\n")
