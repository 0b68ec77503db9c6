"""The cases that a results folder's suite still has: results/suite.jsonl.

Measurements alone cannot tell a kernel that was removed from one that a run left out with -k.
"""

import json
from collections.abc import Iterable
from pathlib import Path

from gemmbench.model.history import TrackedCases
from gemmbench.model.measurement import Case
from gemmbench.support.files import locked, write_text

NAME = "suite.jsonl"  # asv would take a .json file for a result, and warn that it cannot load it
_FORMAT = 1


def read(results: Path) -> TrackedCases | None:
    """Without one, every case counts as tracked."""
    try:
        stored = json.loads((results / NAME).read_text(encoding="utf-8-sig"))
        if stored["format"] == _FORMAT:
            return TrackedCases(frozenset(stored["kernels"]), frozenset(stored["problems"]))
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


def record(results: Path, cases: Iterable[Case], *, whole: bool) -> None:
    """`whole` if they are the folder's own suite. Those of --kernels or --shapes only add to it."""
    cases = list(cases)
    kernels, problems = {c.spec.name for c in cases}, {str(c.problem) for c in cases}
    with locked(results):
        if not whole:
            if (old := read(results)) is None:
                return
            kernels, problems = kernels | old.kernels, problems | old.problems
        names = {"kernels": sorted(kernels), "problems": sorted(problems)}
        write_text(results / NAME, json.dumps({"format": _FORMAT, **names}) + "\n")
