"""How each process of a captured program hands over its counts: one file in a shared folder.

A line is a count of fixed width, and then an entry. The count is overwritten at every call, so the
file is complete whenever and however the process dies.
"""

import contextlib
import json
import os
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

from gemmbench.model.product import LeftOut, Product, Workload
from gemmbench.workloads.recording.imports import AfterImport
from gemmbench.workloads.recording.tally import Entry, Tally, workload_of

FOLDER_VARIABLE = "GEMMBENCH_CAPTURE"
STARTUP_FOLDER = Path(__file__).with_name("startup")
# Files that say how far any process got, to explain a capture that holds nothing.
PYTHON_STARTED, TORCH_IMPORTED, FAILURE = "python", "torch", "failure"
_COUNT_WIDTH = 20


def record_this_process(folder: Path) -> None:
    def start(torch: object) -> None:
        try:
            (folder / TORCH_IMPORTED).touch()
            from gemmbench.workloads.recording import hooks

            hooks.start(Tally(_Journal(folder).write))
        except Exception as error:  # a torch too old for the hooks must still run the program
            _note_failure(folder, error)

    (folder / PYTHON_STARTED).touch()
    AfterImport("torch", start)


def _note_failure(folder: Path, error: Exception) -> None:
    with contextlib.suppress(OSError):
        (folder / FAILURE).write_text(f"{sys.executable}: {error}")


class _Journal:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._begin()
        os.register_at_fork(after_in_child=self._begin)

    def _begin(self) -> None:
        self._file: int | None = None
        self._positions: dict[Entry, int] = {}
        self._end = 0

    def write(self, entry: Entry, calls: int) -> None:
        count = str(calls).rjust(_COUNT_WIDTH).encode()
        try:
            if self._file is None:
                self._file, _ = tempfile.mkstemp(".calls", dir=self._folder)
            if (position := self._positions.get(entry)) is not None:
                os.pwrite(self._file, count, position)
            else:
                line = count + json.dumps(asdict(entry)).encode() + b"\n"
                os.pwrite(self._file, line, self._end)
                self._positions[entry] = self._end
                self._end += len(line)
        except OSError as error:  # a full disk must not stop the program
            _note_failure(self._folder, error)


def read_journals(folder: Path) -> tuple[Workload, int]:
    """What is there so far, and how many processes it comes from."""
    import msgspec  # here, since a captured program's Python may lack it

    entries: list[Entry] = []
    paths = sorted(folder.glob("*.calls"))
    for path in paths:
        for line in path.read_bytes().split(b"\n"):
            text = line[_COUNT_WIDTH:]
            with contextlib.suppress(ValueError):  # a line that is still being written
                entry: Entry = (
                    msgspec.json.decode(text, type=Product)
                    if text.startswith(b'{"operator"')
                    else msgspec.json.decode(text, type=LeftOut)
                )
                entries.append(replace(entry, calls=int(line[:_COUNT_WIDTH])))
    return workload_of(entries), len(paths)
