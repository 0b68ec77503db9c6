"""Merging asv's own files from one results folder into another, figure by figure."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gemmbench.asv_plugin.benchmarks import class_name
from gemmbench.model.measurement import Measurement
from gemmbench.support.files import write_text

LISTING = "benchmarks.json"
_Table = dict[str, Any]


def merge(source: Path, target: Path, crashed: Iterable[Measurement]) -> None:
    """asv stores null for a crash and for a case not run, so it has to be told which crashed."""
    wiped = {(class_name(m.kernel), repr(m.problem)) for m in crashed}
    for path in (*source.glob(LISTING), *source.glob("*/*.json")):
        destination, new = target / path.relative_to(source), json.loads(path.read_text())
        try:
            old = json.loads(destination.read_text(encoding="utf-8-sig"))
            if path.name == LISTING:
                new = merged_listing(old, new)
            elif path.name != "machine.json":
                new = _merged_results(old, new, wiped)
        except FileNotFoundError:
            pass
        except (ValueError, KeyError, TypeError, AttributeError):
            destination.rename(destination.with_suffix(".damaged"))
        # As asv writes them, so that git sees no change where there is none.
        is_short = path.name in (LISTING, "machine.json")
        write_text(destination, json.dumps(new, indent=4 if is_short else None, sort_keys=is_short))


def merged_listing(old: _Table, new: _Table) -> _Table:
    merged = old | new
    for name in (old.keys() & new.keys()) - {"version"}:
        if _can_be_joined(old[name], new[name]):
            problems = dict.fromkeys(new[name]["params"][0] + old[name]["params"][0])
            merged[name] = {**new[name], "params": [list(problems)]}
    return merged


def _merged_results(old: _Table, new: _Table, wiped: set[tuple[str, str]]) -> _Table:
    rows, columns = _rows(old), new["result_columns"]
    for name, row in _rows(new).items():
        kernel = f".{name}".split(".")[-2]
        problems = {problem for owner, problem in wiped if owner == kernel}
        rows[name] = _merged_row(rows[name], row, problems) if name in rows else row
    results = {name: [row.get(column) for column in columns] for name, row in rows.items()}
    for values in results.values():
        while values and values[-1] is None:
            values.pop()
    return {**new, "results": results}


def _rows(file: _Table) -> dict[str, _Table]:
    columns = file["result_columns"]
    return {name: dict(zip(columns, row, strict=False)) for name, row in file["results"].items()}


def _merged_row(stored: _Table, arrived: _Table, wiped: set[str]) -> _Table:
    older, newer = sorted((stored, arrived), key=lambda row: row.get("started_at") or 0)
    if not _can_be_joined(older, newer):
        return newer
    source = {problem: (older, index) for index, problem in enumerate(older["params"][0])}
    for index, problem in enumerate(newer["params"][0]):
        if problem not in source or problem in wiped or _cell(newer, "result", index) is not None:
            source[problem] = newer, index
    merged = {**newer, "params": [list(source)]}
    for column in (*older, *newer):
        if column in ("result", "samples") or column.startswith("stats_"):
            merged[column] = [_cell(row, column, index) for row, index in source.values()]
    return merged


def _cell(row: _Table, column: str, index: int) -> Any:
    return row[column][index] if row.get(column) else None


def _can_be_joined(first: _Table, second: _Table) -> bool:
    """The same form of a kernel, with problems as its one parameter."""
    parameters = {len(row.get("params") or ()) for row in (first, second)}
    return parameters == {1} and first.get("version") == second.get("version")
