"""Where wheels, overlays and builds are kept. The folder can be copied to another machine.

It may hold other people's files too, so what gemmbench puts there is noted, for pruning:

    FOLDER/ENTRY
    LEDGER/FOLDER/ENTRY    an empty file, whose time is the entry's last use
    FOLDER/MARKER          the same, for a folder that another tool fills, as Triton does
"""

import contextlib
import fcntl
import functools
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from gemmbench.support.disks import naming
from gemmbench.support.files import locked

LEDGER, MARKER = ".gemmbench-ledger-1", ".gemmbench-folder-1"
# People add to these by hand, for a host with no network.
_NEVER_OURS_ALONE = ("wheels", "builds")
_COMPLETE = ".complete"


def cache_dir(*parts: str) -> Path:
    """Asking for a path notes its use, and keeps the cache from being pruned until we exit."""
    if chosen := os.environ.get("GEMMBENCH_CACHE"):
        root = Path(chosen).expanduser().resolve()
    else:
        root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gemmbench")
    if parts:
        with contextlib.suppress(OSError):  # a cache that cannot be written is still read
            _hold(root)
        with contextlib.suppress(OSError):
            _note_use(root, *parts[:2])
    return root.joinpath(*parts)


def made_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """What an interrupted install left is cleared, since only a finished one has the marker."""
    with locked(cache_dir("locks", folder.name)):
        if not (folder / _COMPLETE).exists():
            shutil.rmtree(folder, ignore_errors=True)
            with naming(folder):
                fill(folder)
            (folder / _COMPLETE).touch()
    return folder


def finished_in(folder: str, pattern: str) -> list[Path]:
    """The entries that `made_once` has made. Looking at them is no use of them."""
    return sorted(marker.parent for marker in (cache_dir() / folder).glob(f"{pattern}/{_COMPLETE}"))


@functools.cache
def _hold(root: Path) -> None:
    (root / LEDGER).mkdir(parents=True, exist_ok=True)
    fcntl.flock(os.open(root / LEDGER, os.O_RDONLY), fcntl.LOCK_SH)


def _note_use(root: Path, folder: str, entry: str = "") -> None:
    if not entry and folder in _NEVER_OURS_ALONE:
        return
    note = root / LEDGER / folder / entry if entry else root / folder / MARKER
    # What is there with no note is someone else's.
    if note.exists() or not os.path.lexists(root / folder / entry):
        note.parent.mkdir(parents=True, exist_ok=True)
        note.touch()
