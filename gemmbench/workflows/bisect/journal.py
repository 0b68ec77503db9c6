"""What a search has learnt so far, kept so that an interrupted one resumes."""

import hashlib
from typing import Literal

import msgspec

from gemmbench.stacks.cache import cache_dir
from gemmbench.store import records
from gemmbench.support.files import read_lines, write_json
from gemmbench.verdicts.search import Mark


class _File(msgspec.Struct):
    format: Literal[1]
    marks: dict[str, Mark]  # by the point's hash


class Journal:
    def __init__(self, *identity: object) -> None:
        """`identity` is everything on which a mark depends."""
        name = hashlib.sha256(repr(identity).encode(errors="replace")).hexdigest()[:20]
        self._path = cache_dir("searches", f"{name}.json")
        stored = records.parse("".join(read_lines(self._path)), _File)
        known = stored.marks if stored else {}
        # A point that could not tell is tried again on resuming: the network may be back.
        self.marks: dict[str, Mark] = {p: mark for p, mark in known.items() if mark != "unknown"}

    def note(self, point_hash: str, mark: Mark) -> None:
        self.marks[point_hash] = mark
        write_json(self._path, msgspec.to_builtins(_File(1, self.marks)))

    def finish(self) -> None:
        self._path.unlink(missing_ok=True)
