"""How a finding's machine code changed, and the listings that the site keeps of it."""

from collections.abc import Container, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gemmbench.model.code import KernelCode
from gemmbench.model.point import Point
from gemmbench.report.launched_code import AssemblerNote, assembler_note
from gemmbench.report.site.links import Link
from gemmbench.stacks import listings
from gemmbench.store import stored_listings
from gemmbench.support.files import write_text
from gemmbench.verdicts.changes import Change
from gemmbench.verdicts.code_changes import code_changes, main_kernel


class Code(NamedTuple):
    clauses: list[str]
    listings: list[Link]
    assemblers: AssemblerNote | None


def copy_listings(changes: Iterable[Change], results: Path | None, target: Path) -> set[str]:
    """Returns the names of the copies."""
    wanted = {
        (change.curve.machine, listings.file_name(code))
        for change in changes
        if change.is_regression
        for _, code in _sides(change)
    }
    copied = set()
    for machine, name in wanted:
        if results and name and (text := stored_listings.read(results, machine, name)):
            write_text(target / name, text)
            copied.add(name)
    return copied


def code_of(change: Change, copied: Container[str]) -> Code:
    before, after = change.largest.before, change.largest.after
    names = [(point, listings.file_name(code)) for point, code in _sides(change)]
    ends, only = (str(change.before), str(change.after)), [f"-k{change.kernel}/"]
    return Code(
        list(code_changes(before.code, after.code)) if before else [],
        [Link("", str(p), f"{listings.FOLDER}/{name}") for p, name in names if name in copied],
        assembler_note(*ends, before.stack, after.stack, only) if before else None,
    )


def _sides(change: Change) -> Iterator[tuple[Point, KernelCode]]:
    step = change.largest
    for point, m in ((change.before, step.before), (change.after, step.after)):
        if point and m and m.code:
            yield point, main_kernel(m.code)
