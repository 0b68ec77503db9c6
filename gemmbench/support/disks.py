"""Saying which disk is full: the error of a failed write holds no file's name."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# A failed write is usually undone, which frees a little.
_AS_GOOD_AS_FULL_BYTES = 2**26


@contextlib.contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Names `path` in the error, if there is no room for what is written inside."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_ROOM and not error.filename:
            error.filename = str(path)
        raise


def is_full(said: str) -> bool:
    """Whether a message, perhaps another program's, says that there was no room."""
    return any(os.strerror(number) in said for number in NO_ROOM)


def fullest(folders: Iterable[Path]) -> str:
    """Those of the folders that have no room, or all of them if none is seen to be full."""
    named = list(dict.fromkeys(folder.absolute() for folder in folders))
    full = [folder for folder in named if _free_bytes(folder) < _AS_GOOD_AS_FULL_BYTES]
    return " or ".join(map(str, full or named))


def temporary_folder() -> Path:
    """Not from tempfile, which raises if it cannot write there."""
    return Path(os.environ.get("TMPDIR") or "/tmp")


def _free_bytes(path: Path) -> int:
    for folder in (path, *path.parents):
        with contextlib.suppress(OSError):
            return shutil.disk_usage(folder).free
    return 0
