"""`gemmbench cache`."""

import time
from collections.abc import Sequence
from pathlib import Path

from gemmbench.model.cache_usage import CacheGroup, CacheInUse, CacheUsage, Pruned
from gemmbench.stacks import pruning
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.pruning import Entry
from gemmbench.support.errors import UsageError, suggest

_SECONDS_A_DAY = 86400


def cache_usage(folders: Sequence[str]) -> CacheUsage:
    """A group for each folder, or for each entry of the folders named."""
    root = cache_dir()
    members: dict[str, list[Entry]] = {}
    for entry in _entries(root, folders):
        name = str(entry.path.relative_to(root)) if folders else entry.folder
        members.setdefault(name, []).append(entry)
    groups = [
        CacheGroup(name, len(entries), _size(entries), max(e.last_used for e in entries))
        for name, entries in members.items()
    ]
    return CacheUsage(root, groups, _others(root))


def prune_cache(folders: Sequence[str], days: float, *, dry_run: bool) -> Pruned | CacheInUse:
    root = cache_dir()

    def prune() -> Pruned:
        cutoff = time.time() - days * _SECONDS_A_DAY
        unused = [e for e in _entries(root, folders) if not days or e.last_used < cutoff]
        size = _size(unused)
        if not dry_run:
            pruning.remove(root, unused)
        names = [str(entry.path.relative_to(root)) for entry in unused]
        return Pruned(names, size, days, dry_run, _others(root))

    if dry_run:
        return prune()
    if not _entries(root, folders):  # taking the lock would make a cache that is not there
        return Pruned([], 0, days, dry_run, _others(root))
    try:
        with pruning.alone_in(root):
            return prune()
    except pruning.InUse:
        return CacheInUse(root)


def _entries(root: Path, folders: Sequence[str]) -> list[Entry]:
    found, asked = pruning.entries(root), [folder.rstrip("/") for folder in folders]
    names = sorted({entry.folder for entry in found})
    for folder in asked:
        if folder not in names:
            hint = suggest(folder, names) or f" It has {', '.join(names) or 'none'}."
            raise UsageError(f"The cache has no folder of gemmbench's named {folder!r}.{hint}")
    return [entry for entry in found if not asked or entry.folder in asked]


def _others(root: Path) -> list[str]:
    return [str(path.relative_to(root)) for path in pruning.others(root)]


def _size(entries: list[Entry]) -> int:
    return sum(pruning.size_of(entry.path) for entry in entries)
