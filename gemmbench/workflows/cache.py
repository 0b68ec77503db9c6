"""`gemmbench cache`."""

import datetime
import time
from collections.abc import Sequence
from pathlib import Path

from gemmbench.report import terminal
from gemmbench.stacks import pruning
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.pruning import Entry
from gemmbench.support.errors import UsageError, suggest
from gemmbench.support.progress import plain, say

_OTHERS_NAMED = 5
_SECONDS_A_DAY = 86400


def list_cache(folders: Sequence[str]) -> int:
    """A row for each folder, or for each entry of the folders named."""
    root = cache_dir()
    groups: dict[str, list[Entry]] = {}
    for entry in _entries(root, folders):
        name = str(entry.path.relative_to(root)) if folders else entry.folder
        groups.setdefault(name, []).append(entry)
    sizes = {name: _size(group) for name, group in groups.items()}
    print(plain(f"{root} holds {_size_text(sum(sizes.values()))} of gemmbench's."))
    rows = [["name", "entries", "size", "last used"]]
    for name, group in groups.items():
        day = datetime.date.fromtimestamp(max(entry.last_used for entry in group))
        rows.append([name, str(len(group)), _size_text(sizes[name]), str(day)])
    if groups:
        print(plain(terminal.table(rows, right=(1, 2))))
    _tell_of_others(root)
    return 0


def prune_cache(folders: Sequence[str], days: float, *, dry_run: bool) -> int:
    root = cache_dir()

    def unused() -> list[Entry]:
        cutoff = time.time() - days * _SECONDS_A_DAY
        return [e for e in _entries(root, folders) if not days or e.last_used < cutoff]

    if dry_run or not _entries(root, folders):
        unwanted = unused()
        size = _size(unwanted)
        for entry in unwanted:
            print(plain(str(entry.path.relative_to(root))))
    else:
        try:
            with pruning.alone_in(root):
                unwanted = unused()
                size = _size(unwanted)
                pruning.remove(root, unwanted)
        except pruning.InUse:
            say(f"gemmbench: a run is using {root}, so nothing was removed. Try when it has ended.")
            return 3
    age = f" unused for {days:g} days" if days else ""
    verb = "Would remove" if dry_run else "Removed"
    count = "1 entry" if len(unwanted) == 1 else f"{len(unwanted)} entries"
    print(f"{verb} {count}{age}: {_size_text(size)}.")
    _tell_of_others(root)
    return 0


def _entries(root: Path, folders: Sequence[str]) -> list[Entry]:
    found, asked = pruning.entries(root), [folder.rstrip("/") for folder in folders]
    names = sorted({entry.folder for entry in found})
    for folder in asked:
        if folder not in names:
            hint = suggest(folder, names) or f" It has {', '.join(names) or 'none'}."
            raise UsageError(f"The cache has no folder of gemmbench's named {folder!r}.{hint}")
    return [entry for entry in found if not asked or entry.folder in asked]


def _tell_of_others(root: Path) -> None:
    if names := [str(path.relative_to(root)) for path in pruning.others(root)]:
        more = f" and {len(names) - _OTHERS_NAMED} more" if len(names) > _OTHERS_NAMED else ""
        shown = ", ".join(names[:_OTHERS_NAMED])
        print(plain(f"Not put there by gemmbench, so never pruned: {shown}{more}."))


def _size(group: list[Entry]) -> int:
    return sum(pruning.size_of(entry.path) for entry in group)


def _size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"
