"""What `compare` last reported of each case in this folder, so that `accept` needs only ids."""

import contextlib
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import msgspec

from gemmbench.stacks.cache import cache_dir
from gemmbench.store import records
from gemmbench.support.files import read_lines, write_text
from gemmbench.verdicts.acceptance import Acceptance


class _Reported(msgspec.Struct):
    format: Literal[1]
    cases: dict[str, Acceptance]


def remember(acceptances: Iterable[Acceptance]) -> None:
    if found := {one.id: one for one in acceptances}:
        with contextlib.suppress(OSError):  # a cache that cannot be written must not cost a verdict
            write_text(_path(), msgspec.json.encode(_Reported(1, recall() | found)).decode())


def recall() -> dict[str, Acceptance]:
    """By id."""
    found = records.parse("".join(read_lines(_path())), _Reported)
    return found.cases if found else {}


def _path() -> Path:
    key = hashlib.sha256(os.fsencode(Path.cwd())).hexdigest()[:16]
    return cache_dir("compared", f"{key}.json")
