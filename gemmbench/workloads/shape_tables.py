"""Shapes from a table, as spreadsheets, pandas, numpy and benchmarks save one.

A row that may hold a shape is read, refused or named in a warning.
"""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from gemmbench.model.problem import Problem, Shape
from gemmbench.support.errors import UsageError
from gemmbench.workloads.doubts import Doubts
from gemmbench.workloads.table_headers import (
    SHAPE,
    Header,
    cells_of,
    filled_width,
    header_in,
    is_comment,
    with_tuples_joined,
)
from gemmbench.workloads.table_numbers import count_numbers, decimal_mark, size_in

_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum|average|(?:geo)?mean):?", re.IGNORECASE)
_COUNT = re.compile(r"[bg]|batch(?:es|[ _]?count)?|(?:num_)?groups", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    cells: list[str]
    header: Header  # the nearest above it

    @property
    def sizes(self) -> tuple[str, ...]:
        """As written."""
        cells = (self.cells[at] if at < len(self.cells) else "" for at in self.header.columns)
        return tuple(cell.removeprefix("=").strip("\"'") for cell in cells)


def table_problems(lines: list[str], header: Header, doubts: Doubts) -> Iterator[Problem]:
    for number, line in enumerate(lines[: header.line - 1], start=1):
        if holds_sizes(line) and not is_comment(line):
            doubts.left_out(number, "a title, being above the header")
    rows = list(_rows(lines, header, doubts))
    narrowest = min((filled_width(row.cells) for row in rows), default=0)
    mark = decimal_mark({cell for row in rows for cell in row.sizes}, header.delimiter)
    seen = set()
    for row in rows:
        if row.header.delimiter == "," and not row.header.is_packed:
            _check_thousands(row, narrowest, doubts)
        if (key := (row.sizes, row.header.order)) not in seen:
            seen.add(key)
            yield _packed(row) if row.header.is_packed else _apart(row, mark)
        _check_other_cells(row, doubts)


def holds_sizes(text: str) -> bool:
    return count_numbers(text) >= 3 or bool(re.search(SHAPE, text))


def _apart(row: _Row, mark: str | None) -> Problem:
    sizes = []
    for letter, cell in zip("MNK", row.sizes, strict=True):
        try:
            sizes.append(size_in(cell, mark))
        except ValueError as error:
            shown = repr(cell[:40]) if cell else "empty"
            raise UsageError(f"line {row.line}: {letter} is {shown}, {error}.") from None
    return Problem(Shape(sizes[0], sizes[1], sizes[2]))


def _packed(row: _Row) -> Problem:
    """From one cell, whose heading may give the sizes another order."""
    (text,), order = row.sizes, row.header.order
    try:
        if order:
            sizes, dash, words = text.partition("-")
            parts = re.split("[xX×*_]", sizes)
            if len(parts) != len(order):
                raise UsageError(f"{text[:40]!r} is not {'x'.join(order)}, as its heading says.")
            named = dict(zip(order, parts, strict=True))
            text = "x".join(named[letter] for letter in "BGMNK" if letter in named) + dash + words
        return Problem.parse(text[:100])
    except UsageError as error:
        raise UsageError(f"line {row.line}: {error}") from None


def _rows(lines: list[str], header: Header, doubts: Doubts) -> Iterator[_Row]:
    first, below = header.line, lines[header.line :]
    # Under a heading with no order, a tuple stays as it is, and is refused.
    joins = header.order or not header.is_packed
    reader = cells_of(map(with_tuples_joined, below) if joins else below, header.delimiter)
    while True:
        number = first + reader.line_num + 1  # type: ignore[attr-defined]
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise UsageError(f"line {number}: its quotes do not pair up ({error}).") from None
        spans_lines = first + reader.line_num > number  # type: ignore[attr-defined]
        sizes = rf"""[0-9][ "']*{re.escape(header.delimiter)}[ "']*[0-9]|{SHAPE}"""
        if spans_lines and any(holds_sizes(cell) and re.search(sizes, cell) for cell in cells):
            raise UsageError(f"line {number}: a quote that opens here runs over the next row.")
        row = _Row(number, cells, header)
        if again := _header_again(row):
            header = again
        elif not _holds_no_shape(row, doubts):
            width = len(header.headings)
            if any(cells[width:]) or (header.delimiter == " " and len(cells) < width):
                raise UsageError(
                    f"line {number} has {len(cells)} cells, and the header has {width}."
                )
            yield row


def _header_again(row: _Row) -> Header | None:
    """Tables that were joined may each have an order of their own."""
    old = row.header
    if all(cell[:1].isdigit() for cell in row.sizes):
        return None
    cells = row.cells[1:] if old.delimiter == " " and row.cells[:1] == ["#"] else row.cells
    new = header_in(cells, row.line, old.delimiter)
    if new is None or new.is_packed != old.is_packed:
        return None
    if is_comment(row.cells[0]) and (new.columns, new.order) != (old.columns, old.order):
        raise UsageError(
            f"line {row.line} names the sizes in other places than line {old.line} does. "
            "If it is a header, remove its #. If not, remove the line."
        )
    return old if is_comment(row.cells[0]) else new


def _holds_no_shape(row: _Row, doubts: Doubts) -> bool:
    """A blank row, a rule, a comment or note, or a row of totals."""
    filled = [cell for cell in row.cells if cell]
    if all(re.fullmatch("[:+ ]*[-=][-=:+ ]*", cell) for cell in filled):
        return True
    first = filled[0]
    # A layer may well be called "mean", so that is a total only in the place of a size.
    if _TOTAL.fullmatch(first) and (first in row.sizes or not re.search("(?i)mean|ave", first)):
        doubts.left_out(row.line, "a total")
        return True
    # Not a row's number, nor a spreadsheet's error such as #REF!
    if is_comment(first) and not re.match(r"#([0-9]+$|[A-Z/0]+[!?]$|N/A$|#+$)", first):
        if all(re.search("[0-9]", cell) for cell in row.sizes) or holds_sizes(" ".join(filled)):
            doubts.left_out(row.line, "a comment")
        return True
    has_words = len(filled) == 1 and re.search(r"[^\W\d]{3}", first)
    if has_words and not holds_sizes(first) and not re.search(r"[0-9][,;\t|] *[0-9]", first):
        doubts.left_out(row.line, "a note")
        return True
    return False


def _check_thousands(row: _Row, narrowest: int, doubts: Doubts) -> None:
    """1,024 with no quotes is two cells, and moves every size after it."""
    cells, header = row.cells, row.header
    last, width = max(header.columns), filled_width(cells)
    for place in range(min(last + 1, len(cells) - 1)):
        text = f"{cells[place]},{cells[place + 1]}"
        if not re.fullmatch("[1-9][0-9]{0,2},[0-9]{3}", text):
            continue
        # Were it one number, the cell after the last size would be a size.
        could_be = width > last + 1 and cells[last + 1].isdigit()
        overflows = len(cells) > len(header.headings) or width > header.named_width
        if could_be and (cells[place + 1].startswith("0") or overflows):
            raise UsageError(
                f"line {row.line}: {text} may be one number, which its comma splits in two. "
                "Write only its digits, or put it in quotes."
            )
        if could_be and width > narrowest:
            doubts.add(row.line, "has more cells than others. No comma is taken for thousands")


def _check_other_cells(row: _Row, doubts: Doubts) -> None:
    if len(row.cells) < row.header.named_width:
        doubts.add(row.line, "has fewer cells than the header. The last are taken as missing")
    for heading, cell in zip(row.header.headings, row.cells, strict=False):
        if _COUNT.fullmatch(heading.strip()) and cell.isdigit() and cell not in ("0", "1"):
            advice = "For batches or groups, write BxMxNxK under a heading of that name"
            doubts.add(row.line, f"is read without its {heading.strip()}. {advice}")
