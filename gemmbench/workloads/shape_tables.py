"""Shapes from a table with M, N and K columns, as spreadsheets, pandas and numpy save one."""

import csv
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

from gemmbench.model.problem import LARGEST_DIMENSION, Problem, Shape
from gemmbench.support.errors import UsageError

_DELIMITERS = (",", "\t", ";", "|", " ")
_HEADER_WITHIN_LINES = 1000
_HEADING = re.compile(r"[#'\s]*([mnk])\s*(?:[(\[].*[)\]]\s*)?['\s]*", re.IGNORECASE)
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_OTHER_MARK = {".": ",", ",": "."}


class Header(NamedTuple):
    line: int
    delimiter: str
    columns: tuple[int, ...]  # of M, N and K
    width: int


def find_header(lines: list[str]) -> Header | None:
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES], start=1):
        for delimiter in _DELIMITERS:
            try:
                cells = next(_reader([line.lstrip("# ")], delimiter), [])
            except csv.Error:
                continue
            letters = [_letter(cell) for cell in cells]
            # With spaces between columns, a title or a comment could pass for a header.
            if not set("MNK") <= set(letters) or (delimiter == " " and not _fits(lines, number)):
                continue
            for letter in "MNK":
                if letters.count(letter) > 1:
                    raise UsageError(f"line {number}: two columns are named {letter}.")
            return Header(number, delimiter, tuple(map(letters.index, "MNK")), len(cells))
    return None


def table_problems(lines: list[str], header: Header) -> Iterator[Problem]:
    rows = list(_rows(lines, header))
    mark = _decimal_mark({cell for _, cells in rows for cell in cells}, header.delimiter)
    seen = set()
    for number, cells in rows:
        if cells in seen:
            continue
        seen.add(cells)
        sizes = []
        for letter, cell in zip("MNK", cells, strict=True):
            try:
                sizes.append(_size(cell, mark))
            except ValueError as error:
                shown = repr(cell[:40]) if cell else "empty"
                raise UsageError(f"line {number}: {letter} is {shown}, {error}.") from None
        yield Problem(Shape(sizes[0], sizes[1], sizes[2]))


def _reader(lines: list[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        tidy = (" ".join(line.split()) for line in lines)
    else:
        tidy = (re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line) for line in lines)
    # Without strict, a quote that is never closed would swallow the rows after it.
    return csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=True)


def _letter(cell: str) -> str:
    return match[1].upper() if (match := _HEADING.fullmatch(cell)) else ""


def _fits(lines: list[str], number: int) -> bool:
    below = next((line.split() for line in lines[number:] if line.strip()), [])
    numbers = sum(bool(re.fullmatch(r"[-+0-9.,eE]+", word)) for word in below)
    return numbers >= 3


def _rows(lines: list[str], header: Header) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each row's line number, and its M, N and K as written."""
    reader = _reader(lines[header.line :], header.delimiter)
    while True:
        number = header.line + reader.line_num + 1  # type: ignore[attr-defined]
        try:
            row = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error as error:
            raise UsageError(f"line {number}: its quotes do not pair up ({error}).") from None
        cells = tuple(row[column] if column < len(row) else "" for column in header.columns)
        if _holds_no_shape(row, cells):
            continue
        if any(row[header.width :]) or (header.delimiter == " " and len(row) < header.width):
            raise UsageError(
                f"line {number} has {len(row)} cells, and the header has {header.width}."
            )
        yield number, tuple(cell.removeprefix("=").strip("\"'") for cell in cells)


def _holds_no_shape(row: list[str], cells: tuple[str, ...]) -> bool:
    """A blank row, a comment or note, a rule, the header again, or a row of totals."""
    filled = [cell for cell in row if cell]
    if not filled or _TOTAL.fullmatch(filled[0]):
        return True
    if filled[0].startswith("#") and not re.match(r"#([0-9]+$|[A-Z/0]+[!?]$|N/A$|#+$)", filled[0]):
        return True  # but not a row's number, or a spreadsheet's error such as #REF!
    if len(filled) == 1 and re.search(r"[^\W\d]{3}", filled[0]):
        return not re.search(r"[0-9][,;\t|] *[0-9]", filled[0])  # a row with another delimiter
    rule = all(re.fullmatch(":?-+:?", cell) for cell in filled)
    return rule or list(map(_letter, cells)) == list("MNK")


def _decimal_mark(cells: set[str], delimiter: str) -> str | None:
    """1.000 is one or a thousand, so the whole table decides. None if it does not tell."""
    for mark in ".,":
        if any(re.search(rf"[{mark}](?![0-9]{{3}}\b)[0-9]|[0-9]{{4}}[{mark}]", c) for c in cells):
            return mark
    for mark in ",." if delimiter != "," else ",":
        # Sizes are whole, so 4.096 has a separator of thousands.
        if any(re.search(rf"[{mark}](?!000)[0-9]{{3}}", cell) for cell in cells):
            return _OTHER_MARK[mark]
    return "." if delimiter == "," and any("," in cell for cell in cells) else None


def _size(cell: str, mark: str | None) -> int:
    if mark is None and re.fullmatch(r"[0-9]{1,3}[.,][0-9]{3}", cell):
        raise ValueError("which could have decimals or thousands. Write only its digits")
    mark = mark or ("," if cell.count(".") > 1 else ".")
    between = rf"[{_OTHER_MARK[mark]}\s'\u2019_]"
    whole = rf"[0-9]{{1,30}}|[0-9]{{1,3}}(?:{between}[0-9]{{2,3}}){{0,5}}{between}[0-9]{{3}}"
    match = re.fullmatch(rf"\+?({whole})(?:[{mark}]([0-9]*))?([eE][-+]?[0-9]{{1,2}})?", cell)
    if not match:
        raise ValueError("and must be a positive whole number")
    digits, fraction, power = re.sub(between, "", match[1]), match[2] or "", match[3] or "e0"
    value = Decimal(f"{digits}.{fraction}{power}")
    if value != int(value):
        raise ValueError("and must be a positive whole number")
    if 0 < len(fraction) < int(power[1:]):  # 4096 shown as 4.10E+03
        raise ValueError("which may have been rounded. Save it with all its digits")
    if not 1 <= value <= LARGEST_DIMENSION:
        raise ValueError(f"and must be from 1 to {LARGEST_DIMENSION}")
    return int(value)
