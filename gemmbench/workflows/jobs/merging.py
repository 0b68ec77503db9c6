"""Bringing jobs' results home. A job writes only its own folder, so it needs no lock at all."""

import contextlib
import shutil
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

from gemmbench import store
from gemmbench.asv_plugin import merging as asv_files
from gemmbench.model.history import Stored
from gemmbench.store import tracked_cases
from gemmbench.support.files import replacing, write_text

_PARCEL = "results.zip"
_SECONDS_UNTIL_A_LOCK_IS_STALE = 60
_SECONDS_UNTIL_A_JOB_IS_ABANDONED = 7 * 24 * 3600


def jobs_folder(results: Path) -> Path:
    """Inside the results, which every node can reach. It first gathers what a killed run left."""
    home = results / ".jobs"
    write_text(home / ".gitignore", "*\n")
    for folder in sorted(home.glob("job-*")):
        # Its run may be alive on another host, so the folder stays. Merging twice changes nothing.
        with contextlib.suppress(FileNotFoundError, zipfile.BadZipFile):
            merge(folder, results)
            if time.time() - folder.stat().st_mtime > _SECONDS_UNTIL_A_JOB_IS_ABANDONED:
                shutil.rmtree(folder, ignore_errors=True)
    return home


def pack(private: Path, folder: Path) -> None:
    """One file, so that it is there whole or not at all."""
    with replacing(folder / _PARCEL) as partial, zipfile.ZipFile(partial, "w") as parcel:
        patterns = ("*/*.json*", asv_files.LISTING, tracked_cases.NAME)
        for path in (path for pattern in patterns for path in private.glob(pattern)):
            parcel.write(path, path.relative_to(private))


def measurements_in(folder: Path) -> list[Stored]:
    with _unpacked(folder) as private:
        return store.read_all(private).records


def merge(folder: Path, results: Path) -> None:
    """Of two measurements of one case, the later stands."""
    with _unpacked(folder) as private, _held(results / ".jobs" / "lock"):
        crashed = []
        for path in private.glob("*/*.jsonl"):
            if records := store.read_file(path).records:
                place = records[0].place
                stored = store.read_place(results, place)
                later = [
                    m
                    for _, m in records
                    if m.key not in stored or m.measured_at > stored[m.key].measured_at
                ]
                store.add(results, place, later)
                crashed += [m for m in later if m.status == "crashed"]
        asv_files.merge(private, results, crashed)
        if (private / tracked_cases.NAME).exists():
            write_text(results / tracked_cases.NAME, (private / tracked_cases.NAME).read_text())


@contextlib.contextmanager
def _unpacked(folder: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        if (folder / _PARCEL).exists():
            with zipfile.ZipFile(folder / _PARCEL) as parcel:
                parcel.extractall(scratch)
        yield Path(scratch)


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
