"""Finding and opening what --shapes and --workload name."""

import gzip
import io
import json
import logging
import os
import re
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from gemmbench.support import disks
from gemmbench.support.errors import UsageError, suggest
from gemmbench.workloads import hub
from gemmbench.workloads.trace_events import slimmed

LARGEST_FILE, LARGEST_TRACE = 2**23, 2**30
# A step of decoding and a prompt. A CPU would take minutes over each of a prompt's products.
DEFAULT_TOKENS = {"cuda": (16, 2048), "cpu": (16,)}
_FIRST_BYTES, _CHUNK_BYTES = 4096, 2**20


def local_path(item: str, folder: Path) -> Path | None:
    """None if nothing has that name."""
    path = folder / os.path.expanduser(item)  # noqa: PTH111  (Path's raises)
    try:
        return path if item.strip() and path.exists() else None
    except (OSError, ValueError):  # too long to be a name
        return None


def locate(item: str, folder: Path, expected: str) -> Path:
    """The file itself, or the config.json of a model's folder or name."""
    path = local_path(item, folder)
    if path is None:
        if hub.is_model_name(item, folder):
            return hub.fetch_config(item)
        nearest = suggest_file(folder / item)
        if has_ending(item) or "/" in item:
            raise UsageError(f"There is no file {folder / item}.{nearest}")
        raise UsageError(
            f"{item!r} is neither {expected}, nor a model's whole name, such as "
            f"openai-community/gpt2.{nearest}"
        )
    if path.is_dir() and not (path / "config.json").is_file():
        raise UsageError(f"{item} is a folder, and holds no model's config.json.")
    return path / "config.json" if path.is_dir() else path


@contextmanager
def naming(item: str) -> Iterator[None]:
    """Puts the file's name in front of any complaint about it."""
    try:
        yield
    except UsageError as error:
        joint = "," if str(error).startswith("line ") else ":"
        raise UsageError(f"{item}{joint} {error}") from None


def suggest_file(missing: Path) -> str:
    try:
        names = [path.name for path in missing.parent.glob("[!.]*") if path.is_file()]
    except (OSError, ValueError):
        return ""
    return suggest(missing.name, names)


def has_ending(item: str) -> bool:
    return bool(re.search(r"\.[a-zA-Z]+$", item))


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            if file.peek(2).startswith(b"\x1f\x8b"):
                with _rereadable(file) as packed, gzip.open(packed) as unpacked:
                    return _read_within_limit(unpacked, 0)
            return _read_within_limit(file, os.fstat(file.fileno()).st_size)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UsageError("this gzip file is damaged or cut short.") from None
    except OSError as error:
        if error.errno in disks.NO_ROOM:
            raise
        raise UsageError(f"{error.strerror or error}.") from None


@contextmanager
def _rereadable(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """The file itself, or a copy on disk of what comes down a pipe."""
    if file.seekable():
        yield file
        return
    with disks.naming(tempfile.gettempdir()), tempfile.TemporaryFile() as copy:
        while chunk := file.read(_CHUNK_BYTES):
            copy.write(chunk)
            _require_within(copy.tell(), LARGEST_TRACE, "JSON")
        copy.seek(0)
        yield copy


def _read_within_limit(file: IO[bytes] | gzip.GzipFile, known_size: int) -> str:
    start = file.read(_FIRST_BYTES)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError("this is a workbook or an archive. Save the table as CSV.")
    beginning = _decoded(start)
    if "\0" in beginning:
        raise UsageError("this is not a text file.")
    limit, kind = (LARGEST_TRACE, "JSON") if is_json(beginning) else (LARGEST_FILE, "a list")
    _require_within(known_size, limit, kind)
    if isinstance(file, gzip.GzipFile):
        # Its size is known only once it is unpacked, so it is first unpacked with nothing kept.
        while file.read(_CHUNK_BYTES):
            _require_within(file.tell(), limit, kind)
        file.seek(len(start))
    data = io.BytesIO()
    data.write(start)
    while chunk := file.read(_CHUNK_BYTES):
        data.write(chunk)
        _require_within(data.tell(), limit, kind)
    return _decoded(data.getvalue()).lstrip("\ufeff")


def _require_within(size: int, limit: int, kind: str) -> None:
    if size > limit:
        raise UsageError(f"it is over the limit for {kind}, {limit // 2**20:,} MiB.")


def _decoded(data: bytes) -> str:
    """Not by the statistics of letters, which take a short list of numbers for Chinese."""
    from bs4.dammit import UnicodeDammit  # slow to import, and most commands read no file

    logging.getLogger("bs4.dammit").disabled = True  # it warns of lost characters in an empty file
    encodings = [json.detect_encoding(data), "cp1252", "latin-1"]
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""


def is_json(text: str) -> bool:
    return bool(re.match(r"\s*(\{|\[\s*\{)", text))


def parse_json(text: str) -> Any:
    try:
        # Not strict, since the profiler leaves control characters in names as they are.
        return json.loads(text, object_hook=slimmed, strict=False)
    except json.JSONDecodeError as error:
        raise UsageError(
            f"line {error.lineno}: the JSON is damaged or cut short ({error.msg})."
        ) from None
    except (RecursionError, ValueError):
        raise UsageError("the JSON is nested too deeply, or has too long a number.") from None
