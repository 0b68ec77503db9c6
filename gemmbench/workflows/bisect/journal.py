"""What a search has learnt so far, kept so that an interrupted one resumes."""

import hashlib
import json

from gemmbench.stacks.cache import cache_dir
from gemmbench.support.files import write_json
from gemmbench.verdicts.search import Mark

_FORMAT = 1


class Journal:
    def __init__(self, *identity: object) -> None:
        """`identity` is everything on which a mark depends."""
        name = hashlib.sha256(repr(identity).encode(errors="replace")).hexdigest()[:20]
        self._path = cache_dir("searches", f"{name}.json")
        self.marks: dict[str, Mark] = {}
        try:
            stored = json.loads(self._path.read_text())
            if stored["format"] == _FORMAT:
                self.marks = {p: m for p, m in stored["marks"].items() if m in ("good", "bad")}
        except (OSError, ValueError, KeyError, TypeError, AttributeError):
            pass  # the search starts afresh

    def note(self, point_hash: str, mark: Mark) -> None:
        """A point that could not tell is tried again on resuming: the network may be back."""
        self.marks[point_hash] = mark
        write_json(self._path, {"format": _FORMAT, "marks": self.marks})

    def finish(self) -> None:
        self._path.unlink(missing_ok=True)
