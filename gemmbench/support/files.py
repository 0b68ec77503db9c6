"""Writing files so that a kill, or a second run, never leaves half of one."""

import contextlib
import fcntl
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gemmbench.support.disks import naming
from gemmbench.support.errors import UsageError


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which then takes `path`'s place in one step."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with naming(path):
            yield partial
            partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        # Bytes that a damaged file held and that are not UTF-8 go back as they came.
        partial.write_text(text, encoding="utf-8", errors="surrogateescape")


def write_json(path: Path, value: Any) -> None:
    write_output(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def require_writable(path: Path, option: str) -> None:
    """Asked before the work, so that a mistyped path loses none of it."""
    if path.is_dir():
        raise UsageError(f"{option}: {path} is a folder.")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not (path.exists() or (nearest.is_dir() and os.access(nearest, os.W_OK))):
        raise UsageError(f"{option}: {path} cannot be written.")


def may_be_a_stream(path: Path) -> bool:
    """A pipe, a device or a link. /dev/stdout is a link to a file when the output is redirected."""
    return path.is_symlink() or (path.exists() and not path.is_file())


def write_output(path: Path, text: str) -> None:
    """To a path that the user named."""
    if may_be_a_stream(path):
        with naming(path):
            path.write_text(text, encoding="utf-8", errors="surrogateescape")  # not replaced
    else:
        write_text(path, text)


def append_output(path: Path, text: str) -> None:
    with naming(path), path.open("a", encoding="utf-8", errors="replace") as file:
        file.write(text)


def read_lines(path: Path) -> list[str]:
    """The lines that hold anything, or none if the file is not there."""
    if not path.exists():
        return []
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    return [line for line in text.split("\n") if line.strip()]


@contextlib.contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A temporary folder. Any with this prefix that a killed run left are removed first."""
    with contextlib.ExitStack() as stack:
        with locked(parent):  # or another run could take the new one for abandoned
            for folder in parent.glob(f"{prefix}*"):
                if not _is_locked(folder):
                    shutil.rmtree(folder, ignore_errors=True)
            made = tempfile.TemporaryDirectory(dir=parent, prefix=prefix)
            scratch = Path(stack.enter_context(made))
            stack.enter_context(locked(scratch))
        with naming(scratch):
            yield scratch


def _is_locked(folder: Path) -> bool:
    with contextlib.ExitStack() as stack:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    return False


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Holds other processes and threads out of `folder`. A kill releases the lock."""
    folder.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        # Some network file systems cannot lock. Writes are still whole there, if repeated.
        with contextlib.suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
