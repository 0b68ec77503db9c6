"""What `tune` found, for the terminal and as JSON."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from gemmbench.support.progress import plain
from gemmbench.verdicts.tuning import RuleSearch, Search, TileSearch, TileTrial

_FASTEST_SHOWN = 5


def for_terminal(searches: Sequence[Search]) -> str:
    lines: list[str] = []
    for search in searches:
        lines += _class_lines(search) if isinstance(search, TileSearch) else _rule_lines(search)
    return "\n".join(lines)


def as_json(searches: Sequence[Search]) -> dict[str, Any]:
    rows = [
        {
            "kernel": search.kernel,
            "class": search.row if isinstance(search, TileSearch) else f"{search.arch} rule",
            "tile": trial.tile,
            "speed": trial.speed,
            "reason": trial.failure,
        }
        for search in searches
        for trial in sorted(search.trials, key=lambda trial: -trial.speed)
    ]
    rules = [_rule_json(search) for search in searches if isinstance(search, RuleSearch)]
    return {"schema": 1, "results": rows, "rules": rules}


def _class_lines(search: TileSearch) -> Iterator[str]:
    yield f"{search.kernel}, {search.row}: speed against its control"
    for place, trial in enumerate(search.fastest_first):
        if place < _FASTEST_SHOWN or trial is search.current:
            yield _trial_line(trial, "in the table" if trial is search.current else "")


def _rule_lines(search: RuleSearch) -> Iterator[str]:
    found = "no rule covers every shape"
    if search.best:
        found = f"{search.speed:.3f} by the best rule, and {min(search.best.speeds):.3f} at worst"
    shapes = len(search.current.measurements)
    yield (
        f"{search.kernel}, {search.arch}: speed against its control on {shapes} shapes: "
        f"{search.current.speed:.3f} now, {found}"
    )
    chosen = [entry.tile for entry in search.best.entries] if search.best else []
    for trial in search.trials:
        mark = f"on {len(trial.measurements)} shapes" + ", in that rule" * (trial.tile in chosen)
        yield _trial_line(trial, mark)


def _trial_line(trial: TileTrial, mark: str) -> str:
    marked = f"  ({mark})" if mark else ""
    return plain(f"  {trial.speed:.3f}  {json.dumps(trial.tile)}{marked}  {trial.failure}".rstrip())


def _rule_json(search: RuleSearch) -> dict[str, Any]:
    timings = [
        {
            "problem": one.measurement.problem,
            "tile": one.tiling.settled(one.splits),
            "seconds": one.measurement.time and one.measurement.time.value,
            "speed": one.speed,
        }
        for one in search.timed
    ]
    return {
        "kernel": search.kernel,
        "arch": search.arch,
        "speed": search.speed,
        "current_speed": search.current.speed,
        "rule": search.best and [entry._asdict() for entry in search.best.entries],
        "timings": timings,
    }
