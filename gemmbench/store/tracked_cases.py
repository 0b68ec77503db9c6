"""The cases that a results folder's suite still has: results/suite.jsonl.

Measurements alone cannot tell a kernel that was removed from one that a run left out with -k.
"""

import json
from pathlib import Path
from typing import Literal

import msgspec

from gemmbench.model.history import TrackedCases
from gemmbench.store import records
from gemmbench.support.files import locked, read_lines, write_text

NAME = "suite.jsonl"  # asv would take a .json file for a result, and warn that it cannot load it


class _File(msgspec.Struct):
    format: Literal[1]
    kernels: list[str]
    problems: list[str]


def read(results: Path) -> TrackedCases | None:
    """Without one, every case counts as tracked."""
    stored = records.parse("".join(read_lines(results / NAME)), _File)
    return TrackedCases(frozenset(stored.kernels), frozenset(stored.problems)) if stored else None


def record(results: Path, cases: TrackedCases, *, whole: bool) -> None:
    """`whole` if they are the folder's own suite. Those of --kernels or --shapes only add to it."""
    kernels, problems = cases
    with locked(results):
        if not whole:
            if (old := read(results)) is None:
                return
            kernels, problems = kernels | old.kernels, problems | old.problems
        file = _File(1, sorted(kernels), sorted(problems))
        write_text(results / NAME, json.dumps(msgspec.to_builtins(file)) + "\n")
