"""Storing the code that both sides of a stored change launch, for the site to explain it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gemmbench import store
from gemmbench.model.code import KernelCode
from gemmbench.model.history import Stored
from gemmbench.model.measurement import Measurement
from gemmbench.model.point import Point
from gemmbench.stacks import listings
from gemmbench.stacks.cache import cache_dir
from gemmbench.store import stored_listings
from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.history import Curve
from gemmbench.workflows import launched_code
from gemmbench.workflows.neighbours import CaseKey, Neighbours, Revisit
from gemmbench.workflows.project import Project


class _Read(NamedTuple):
    code: list[dict[CaseKey, tuple[KernelCode, ...]]]  # of the old side, and of the new
    listings: dict[str, str]  # by file name, since a job's host may have a cache of its own


def store_code(revisit: Revisit, records: list[Stored]) -> bool:
    """Whether it stored any."""
    results, stored_any = revisit.project.results, False
    pairs = revisit.neighbours(records, _unread)
    for pair, read in revisit.replies(pairs, _read, "Launched code not read"):
        for name, text in read.listings.items():
            stored_listings.write(results, pair.new.machine, name, text)
        for place, code in zip((pair.old, pair.new), read.code, strict=True):
            stored = store.read_place(results, place)
            store.add(
                results, place, [replace(stored[k], code=code[k]) for k in code if k in stored]
            )
            stored_any |= bool(code)
    return stored_any


def _unread(curve: Curve) -> Iterator[tuple[Point, Point, Measurement]]:
    """Each change's largest step, which is the one that is shown. Only a GPU has launches."""
    series = (one for problems in curve.kernels.values() for one in problems.values())
    if not any(m.launches for one in series for _, m in one):
        return
    for change in changes_of(curve):
        old, new = change.largest.before, change.largest.after
        if change.is_unclear or old is None or (old.code and new.code):
            continue
        if all(m.launches and launched_code.can_be_read(m) for m in (old, new)):
            before = next(p for p, m in curve.kernels[old.kernel][old.problem] if m is old)
            yield before, change.after, new


def _read(pair: Neighbours, project: Project) -> _Read:
    read = _Read([{}, {}], {})
    for cases, old, new in pair.runners(project):
        with old, new:
            for runner, code in zip((old, new), read.code, strict=True):
                wanted = [(case, Measurement()) for case in cases]
                runner.compile(cases, probed=False)
                launched_code.read(runner, wanted)
                code |= {case.key: m.code for case, m in wanted if m.code}
    launched = (one for code in read.code for kernels in code.values() for one in kernels)
    for name in filter(None, map(listings.file_name, launched)):
        read.listings[name] = cache_dir(listings.FOLDER, name).read_text(encoding="utf-8")
    return read
