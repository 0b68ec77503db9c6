"""The fixed table of tile configurations. Nothing is tuned during a run.

In tiles.json, `rules` maps a kernel and an architecture to a few tiles with their costs, among
which rule.py picks. Where there is no rule, `tiles` maps a kernel, then "ARCH CLASS", to a tile.
ARCH is such as sm90, or sm12x for a generation. Either word may be "any".
"""

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from gemmbench.backends import rule
from gemmbench.model.measurement import Tile
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.files import write_text

Rules = dict[str, dict[str, list[rule.Entry]]]
TABLE_PATH = Path(__file__).with_name("tiles.json")
_DECODE_ROWS = 32
_SMALL_OUTPUT = 2**21  # too few of the largest tiles to fill a GPU

_on_trial: Tile | None = None


@functools.cache
def table() -> dict[str, dict[str, Tile]]:
    rows: dict[str, dict[str, Tile]] = json.loads(TABLE_PATH.read_text())["tiles"]
    return rows


def rules() -> Rules:
    return _rules_in(TABLE_PATH)


@functools.cache
def _rules_in(path: Path) -> Rules:
    return {
        kernel: {
            arch: [rule.Entry(entry["tile"], rule.Costs(*entry["costs"])) for entry in entries]
            for arch, entries in by_arch.items()
        }
        for kernel, by_arch in json.loads(path.read_text()).get("rules", {}).items()
    }


def declared(kernel: str) -> dict[str, Any] | None:
    """All that the table says of a kernel, for its fingerprint."""
    rows = table().get(kernel)
    return rows and rows | rules().get(kernel, {})


def shape_class(m: int, n: int) -> str:
    if m <= _DECODE_ROWS:
        return "decode"
    return "small" if m * n <= _SMALL_OUTPUT else "large"


def choose(kernel: str, arch: int, m: int, n: int, k: int = 0) -> Tile:
    """A rule needs `k`, which only the kernels that can have one pass."""
    if kernel not in table():
        return {}
    if _on_trial is not None:
        return _on_trial
    if k and f"sm{arch}" in rules().get(kernel, {}) and (gpu := find_gpu()):
        return _by_rule(TABLE_PATH, kernel, f"sm{arch}", m, n, k, gpu.multiprocessors)
    return _row(kernel, arch, shape_class(m, n))


@functools.lru_cache(maxsize=4096)  # every launch asks, and the rule takes longer than one
def _by_rule(path: Path, kernel: str, arch: str, *sizes: int) -> Tile:
    return rule.choose(_rules_in(path)[kernel][arch], *sizes)


def every(kernel: str, arch: int) -> list[Tile]:
    """Those that `choose` can give on some shape, as the probes will have it do."""
    if entries := rules().get(kernel, {}).get(f"sm{arch}"):
        return [entry.tile for entry in entries]
    if kernel not in table():
        return [{}]
    rows = [_row(kernel, arch, name) for name in ("decode", "small", "large")]
    return [tile for at, tile in enumerate(rows) if tile not in rows[:at]]


def _row(kernel: str, arch: int, shapes: str) -> Tile:
    rows, archs = table()[kernel], (f"sm{arch}", f"sm{arch // 10}x", "any")
    return next(rows[key] for a in archs for c in (shapes, "any") if (key := f"{a} {c}") in rows)


@contextlib.contextmanager
def trying(tile: Tile | None) -> Iterator[None]:
    """Puts `tile` in the table's place, for the search."""
    global _on_trial
    _on_trial = tile
    try:
        yield
    finally:
        _on_trial = None


def save(rows: dict[str, dict[str, Tile]], with_rules: Rules | None = None) -> None:
    """Writes one tile a line, so that a change reads well as a diff. Rules came with format 2."""
    tiles = {kernel: {key: json.dumps(t) for key, t in own.items()} for kernel, own in rows.items()}
    text = f'{{"format": {2 if with_rules else 1}, "tiles": {_blocks(tiles)}'
    if with_rules:
        written = {
            kernel: {arch: _entries_text(entries) for arch, entries in own.items()}
            for kernel, own in with_rules.items()
        }
        text += f', "rules": {_blocks(written)}'
    write_text(TABLE_PATH, text + "}\n")


def _entries_text(entries: list[rule.Entry]) -> str:
    return "[\n" + ",\n".join(f"   {json.dumps(entry._asdict())}" for entry in entries) + "\n  ]"


def _blocks(by_kernel: Mapping[str, Mapping[str, str]]) -> str:
    blocks = [
        f' "{kernel}": {{\n'
        + ",\n".join(f'  "{key}": {text}' for key, text in sorted(rows.items()))
        + "\n }"
        for kernel, rows in sorted(by_kernel.items())
    ]
    return "{\n" + ",\n".join(blocks) + "\n}"
