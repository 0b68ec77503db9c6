"""What `tune` found, for the terminal and as JSON."""

import json
from collections.abc import Sequence
from typing import Any

from gemmbench.support.progress import plain
from gemmbench.verdicts.tuning import TileSearch

_FASTEST_SHOWN = 5


def for_terminal(searches: Sequence[TileSearch]) -> str:
    lines = []
    for search in searches:
        lines.append(f"{search.kernel}, {search.row}: speed against its control")
        for place, trial in enumerate(search.fastest_first):
            if place < _FASTEST_SHOWN or trial is search.current:
                mark = "  (in the table)" if trial is search.current else ""
                line = f"  {trial.speed:.3f}  {json.dumps(trial.tile)}{mark}  {trial.failure}"
                lines.append(plain(line.rstrip()))
    return "\n".join(lines)


def as_json(searches: Sequence[TileSearch]) -> dict[str, Any]:
    rows = [
        {
            "kernel": search.kernel,
            "class": search.row,
            "tile": trial.tile,
            "speed": trial.speed,
            "reason": trial.failure,
        }
        for search in searches
        for trial in search.fastest_first
    ]
    return {"schema": 1, "results": rows}
