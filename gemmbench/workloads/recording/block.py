"""`with gemmbench.capture(FILE):`"""

import contextlib
import json
import os
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmbench.model.product import Workload
from gemmbench.support.files import locked, require_writable
from gemmbench.support.progress import say
from gemmbench.workloads.recording.tally import Entry, Tally
from gemmbench.workloads.summary import summary
from gemmbench.workloads.workload_file import as_document, write_document

# A process that is killed cannot save, so the file is also written along the way: at each of the
# first few products, and after that with pauses this many times as long as a write takes.
_SAVED_AT_ONCE, _PAUSE_FACTOR, _SHORTEST_PAUSE_SECONDS = 32, 50, 1.0
_LAUNCH_VARIABLES = ("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE")


@contextlib.contextmanager
def capture(path: str | os.PathLike[str]) -> Iterator[None]:
    """Records the products that this process runs inside the block, in all of its threads.

    The file is a workload for --workload. Under torchrun, the ranks may all name the same one.
    """
    from gemmbench.workloads.recording import hooks

    output = _Output(Path(path).expanduser().absolute())
    notes: tuple[str, ...] = ()
    hooks.start(output.tally)
    try:
        yield
    except BaseException as error:
        notes = (f"The capture ended early, with {type(error).__name__}.",)
        raise
    finally:
        hooks.stop(output.tally)
        output.finish(notes)


class _Output:
    def __init__(self, path: Path) -> None:
        require_writable(path, "gemmbench.capture")
        self.tally = Tally(self._save_now_and_then)
        self._path, self._process = path, os.getpid()
        self._entries, self._next_save = 0, 0.0

    def finish(self, notes: tuple[str, ...]) -> None:
        if os.getpid() != self._process:  # forked inside the block
            return
        workload = replace(self.tally.workload(), notes=notes)
        counts, *details = summary(workload)
        if workload.products:
            self._save(workload)
            part = f"rank {rank}'s part of " if (rank := _rank()) else ""
            headline = f"wrote {part}{self._path}: {counts}"
        else:
            headline = f"the block ran no matrix product, so {self._path} was not written."
        say("\n".join([f"gemmbench: {headline}", *details]))

    def _save_now_and_then(self, entry: Entry, calls: int) -> None:
        self._entries += calls == 1
        began = time.monotonic()
        due = began > self._next_save or (calls == 1 and self._entries <= _SAVED_AT_ONCE)
        if not due or os.getpid() != self._process or self._path.is_char_device():
            return
        workload = self.tally.workload()
        if workload.products:
            with contextlib.suppress(OSError):  # the last save reports it
                self._save(replace(workload, notes=("The capture had not ended.",)))
        pause = max(_SHORTEST_PAUSE_SECONDS, (time.monotonic() - began) * _PAUSE_FACTOR)
        self._next_save = time.monotonic() + pause

    def _save(self, workload: Workload) -> None:
        document = as_document(workload)
        if not _rank():
            write_document(self._path, document)
            return
        with locked(self._path.parent):
            write_document(self._path, _with_other_ranks(document, self._path))


def _rank() -> str:
    """Empty unless this process is one of several."""
    return os.environ.get("RANK", "") if os.environ.get("WORLD_SIZE", "1") != "1" else ""


def _with_other_ranks(document: dict[str, Any], path: Path) -> dict[str, Any]:
    """Each rank replaces its own rows, and keeps those that others of its launch wrote."""
    rank = _rank()
    launch = " ".join(os.environ.get(name, "") for name in _LAUNCH_VARIABLES)
    shared: dict[str, Any] = document | {"launch": launch}
    for key in ("products", "left_out"):
        shared[key] = [{**row, "rank": rank} for row in document[key]]
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):  # no file of ours
        found = json.loads(path.read_bytes())
        if found["launch"] == launch:
            for key in ("products", "left_out"):
                shared[key] += [row for row in found[key] if row["rank"] != rank]
    return shared
