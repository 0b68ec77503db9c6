"""What gemmbench has put in the cache, and removing it."""

import contextlib
import fcntl
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gemmbench.stacks.cache import LEDGER, MARKER
from gemmbench.support.errors import UsageError

_TRASH = ".trash"


class InUse(Exception):
    """Another process holds the cache."""


class Entry(NamedTuple):
    folder: str
    path: Path
    note: Path
    last_used: float


def entries(root: Path) -> list[Entry]:
    found = []
    # A link leads out of the cache.
    for folder in (path for path in _children(root) if path.is_dir() and not path.is_symlink()):
        notes = {folder / note.name: note for note in _children(root / LEDGER / folder.name)}
        for path, note in (notes or {folder: folder / MARKER}).items():
            with contextlib.suppress(OSError):  # never made, or not ours
                path.lstat()
                found.append(Entry(folder.name, path, note, note.stat().st_mtime))
    return found


def others(root: Path) -> list[Path]:
    """What is in the cache, and was not put there by gemmbench."""
    ours = {root / LEDGER, *(entry.path for entry in entries(root))}
    found = []
    for path in _children(root):
        if path not in ours:
            shared = (root / LEDGER / path.name).is_dir() and not path.is_symlink()
            found += _children(path) if shared else [path]
    return [path for path in found if path not in ours and path.name != MARKER]


def size_of(path: Path) -> int:
    try:
        status = path.lstat()
    except OSError:
        return 0
    return sum(map(size_of, _children(path))) if stat.S_ISDIR(status.st_mode) else status.st_size


@contextlib.contextmanager
def alone_in(root: Path) -> Iterator[None]:
    """Raises InUse. A run that starts meanwhile waits."""
    (root / LEDGER).mkdir(exist_ok=True)
    descriptor = os.open(root / LEDGER, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InUse from None
        except OSError:
            raise UsageError(
                f"{root} cannot be locked, so a run might be using it. Delete it by hand."
            ) from None
        yield
    finally:
        os.close(descriptor)


def remove(root: Path, unwanted: list[Entry]) -> None:
    """Each is moved away first, since half of an overlay would still be marked complete."""
    trash = root / LEDGER / _TRASH
    trash.mkdir(exist_ok=True)
    for entry in unwanted:
        entry.path.rename(Path(tempfile.mkdtemp(dir=trash), "entry"))
        entry.note.unlink(missing_ok=True)
    shutil.rmtree(trash)


def _children(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
