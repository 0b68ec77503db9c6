"""Sizes as spreadsheets write them, in any locale."""

import re
from decimal import Decimal

from gemmbench.model.problem import LARGEST_DIMENSION

_OTHER_MARK = {".": ",", ",": "."}


def decimal_mark(cells: set[str], delimiter: str) -> str | None:
    """1.000 is one or a thousand, so the whole table decides. None if it does not tell."""
    for mark in ".,":
        if any(re.search(rf"[{mark}](?![0-9]{{3}}\b)[0-9]|[0-9]{{4}}[{mark}]", c) for c in cells):
            return mark
    for mark in ",." if delimiter != "," else ",":
        # Sizes are whole, so 4.096 has a separator of thousands.
        if any(re.search(rf"[{mark}](?!000)[0-9]{{3}}", cell) for cell in cells):
            return _OTHER_MARK[mark]
    return "." if delimiter == "," and any("," in cell for cell in cells) else None


def size_in(cell: str, mark: str | None) -> int:
    """Raises ValueError, with the end of a sentence about the cell."""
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


def count_numbers(text: str) -> int:
    """Those in a name such as Llama-3.1-8B, a date or a time are not counted."""
    return len(re.findall(r"(?<![\w./:-])[0-9]+(?:\.[0-9]+)?(?![\w./:-])", text))
