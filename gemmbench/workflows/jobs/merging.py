"""Bringing jobs' results home. A job writes only its own folder, so it needs no lock at all."""

import contextlib
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from gemmbench import store
from gemmbench.model.history import Place
from gemmbench.model.measurement import Measurement
from gemmbench.support.files import write_text
from gemmbench.verdicts.probing import thoroughness

_HOME = ".jobs"  # inside the results, which every node can reach
_SECONDS_UNTIL_A_LOCK_IS_STALE = 60
_SECONDS_UNTIL_A_JOB_IS_ABANDONED = 7 * 24 * 3600


def jobs_folder(results: Path) -> Path:
    write_text(results / _HOME / ".gitignore", "*\n")
    return results / _HOME


def gather(results: Path) -> list[Place]:
    """Stores what the jobs of a killed run left, and says where."""
    places = []
    for folder in sorted((results / _HOME).glob("job-*")):
        # Its run may be alive on another host, so the folder stays. Merging twice changes nothing.
        with contextlib.suppress(FileNotFoundError):
            places += merge(folder, results, partial(store.add, results))
            if time.time() - folder.stat().st_mtime > _SECONDS_UNTIL_A_JOB_IS_ABANDONED:
                shutil.rmtree(folder, ignore_errors=True)
    return places


def merge(
    folder: Path, results: Path, keep: Callable[[Place, list[Measurement]], None]
) -> list[Place]:
    """Has `keep` store a job's measurements. Of two of one case, the later stands."""
    places = []
    for path in folder.glob("*/*.jsonl"):
        if not (records := store.read_file(path).records):
            continue
        places.append(place := records[0].place)
        with _held(results / _HOME / "lock"):
            stored = store.read_place(results, place)
            keep(place, [m for _, m in records if _supersedes(m, stored.get(m.key))])
    return places


def _supersedes(new: Measurement, old: Measurement | None) -> bool:
    if old is None:
        return True
    if new.measured_at != old.measured_at:
        return new.measured_at > old.measured_at
    # Judging a case again keeps its figures, and so the time at which they were taken.
    return old.lightly_judged and new != old and thoroughness(new) >= thoroughness(old)


@contextlib.contextmanager
def _held(lock: Path) -> Iterator[None]:
    """Keeps two runs' merges apart. Making a folder is atomic even where flock does nothing."""
    holder, since = None, time.monotonic()
    while True:
        try:
            lock.mkdir(parents=True)
            break
        except FileExistsError:
            time.sleep(0.02)
        with contextlib.suppress(FileNotFoundError):
            # A merge takes a moment, so a long holder was killed. Hosts' clocks differ: use ours.
            if (seen := lock.stat().st_mtime_ns) != holder:
                holder, since = seen, time.monotonic()
            elif time.monotonic() - since > _SECONDS_UNTIL_A_LOCK_IS_STALE:
                lock.rmdir()
    try:
        yield
    finally:
        with contextlib.suppress(FileNotFoundError):
            lock.rmdir()
