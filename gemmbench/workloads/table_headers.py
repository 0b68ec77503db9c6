"""Finding a table's header, and splitting its lines into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gemmbench.support.errors import UsageError
from gemmbench.workloads.table_numbers import count_numbers

SHAPE = r"(?<![0-9])[0-9]+ *[xX×*] *[0-9]+ *[xX×*] *[0-9]+"
_DELIMITERS = (",", "\t", ";", "|", " ")
_HEADER_WITHIN_LINES = 1000
_HEADING = re.compile(r"[#'\s]*([mnk])\s*(?:[(\[].*[)\]]\s*)?['\s]*", re.IGNORECASE)
_ORDER = re.compile(r"(?<![^\W_])(?:[bg] ?[x×*_] ?)?(?:[mnk] ?[x×*_] ?){2}[mnk](?![^\W_])", re.I)
_TUPLE = re.compile(r"[(\[] *(\w+(?: *, *\w+){2,})[ ,]*[)\]]")
_LIST_LINE = re.compile(r"""(?:[\s,;"'\[\]]|[0-9]+(?: *[xX×*] *[0-9]+){2,3}\b|-[a-z]+\b)+""")


class Header(NamedTuple):
    line: int
    delimiter: str
    headings: tuple[str, ...]
    columns: tuple[int, ...]  # of M, N and K, or the one that holds them all
    order: str = ""  # of the sizes in that one, as MNK or BMKN, if its heading gives it

    @property
    def is_packed(self) -> bool:
        return len(self.columns) == 1

    @property
    def named_width(self) -> int:
        return filled_width(self.headings)


def find_header(lines: list[str]) -> Header | None:
    """The last before the first row, since a title or a comment above may name the sizes too."""
    found = None
    for number, line in enumerate(lines[:_HEADER_WITHIN_LINES], start=1):
        bare = line.split("#")[0].strip()
        if header := _header_on(lines, number):
            found = header if bare or not found or is_comment(lines[found.line - 1]) else found
        elif found and re.search(SHAPE, bare) and _LIST_LINE.fullmatch(bare):
            return None
        elif found and _is_a_row(bare, found):
            break
    return found


def header_in(cells: list[str], number: int, delimiter: str) -> Header | None:
    letters = [match[1].upper() if (match := _HEADING.fullmatch(cell)) else "" for cell in cells]
    if set("MNK") <= set(letters):
        for letter in "MNK":
            if letters.count(letter) > 1:
                raise UsageError(f"line {number}: two columns are named {letter}.")
        return Header(number, delimiter, tuple(cells), tuple(map(letters.index, "MNK")))
    for column, cell in enumerate(cells):
        if (order := order_in(cell)) or (len(cells) > 1 and cell.strip().lower() == "shape"):
            return Header(number, delimiter, tuple(cells), (column,), order)
    return None


def order_in(text: str) -> str:
    """MKN, of a text that has MxKxN in it."""
    match = _ORDER.search(text)
    order = re.sub("[^BGMNK]", "", match[0].upper()) if match else ""
    return order if set("MNK") <= set(order) else ""


def with_tuples_joined(line: str) -> str:
    """(M, N, K) becomes MxNxK, since its commas and spaces part no cells."""
    return _TUPLE.sub(lambda match: re.sub(" *, *", "x", match[1]), line)


def cells_of(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if delimiter == " ":
        tidy = (" ".join(line.split()) for line in lines)
    else:
        tidy = (re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', line) for line in lines)
    # Without strict, a quote that is never closed would swallow the rows after it.
    return csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=True)


def filled_width(cells: Iterable[str]) -> int:
    return max((place for place, cell in enumerate(cells, start=1) if cell.strip()), default=0)


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def _is_a_row(line: str, header: Header) -> bool:
    if header.is_packed:
        return bool(re.search(SHAPE, with_tuples_joined(line)))
    return count_numbers(line) >= 3


def _header_on(lines: list[str], number: int) -> Header | None:
    line = lines[number - 1].lstrip("# ")
    joined, found = with_tuples_joined(line), []
    for delimiter in _DELIMITERS:
        try:
            header = header_in(next(cells_of([joined], delimiter), []), number, delimiter)
        except csv.Error:
            continue
        # With spaces between columns, a title or a comment could pass for a header.
        if header and (delimiter != " " or _fits(header, lines[number:])):
            found.append(header)
    # A line holds MxNxK under any delimiter, so the one that parts it is the table's. If none
    # does, it heads a column of tuples, or is only a list's title.
    parted = [header for header in found if len(header.headings) > 1]
    return next(iter(parted or (found if joined != line else ())), None)


def _fits(header: Header, below: list[str]) -> bool:
    rows = (with_tuples_joined(line).split() for line in below if re.search(r"[^\s=-]", line))
    words = next(rows, [])
    if header.is_packed:
        return any(re.match(SHAPE, word) for word in words[header.columns[0] :][:1])
    return sum(bool(re.fullmatch(r"[-+0-9.,eE]+", word)) for word in words) >= 3
