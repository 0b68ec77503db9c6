"""What `gemmbench cache` finds and removes. Names are paths from the cache's root."""

from pathlib import Path
from typing import NamedTuple


class CacheGroup(NamedTuple):
    name: str
    entries: int
    size: int  # in bytes
    last_used: float  # in seconds since the epoch


class CacheUsage(NamedTuple):
    root: Path
    groups: list[CacheGroup]
    others: list[str]  # what gemmbench did not put there


class Pruned(NamedTuple):
    names: list[str]
    size: int
    days: float  # for which they had gone unused
    dry_run: bool
    others: list[str]


class CacheInUse(NamedTuple):
    """A run holds the cache, so nothing was removed."""

    root: Path
