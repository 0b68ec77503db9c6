"""Markdown in which a kernel's name or message stays text."""

import re
from collections.abc import Sequence

_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")


def escape(text: str) -> str:
    """For a sentence or a table's cell. It also keeps @name and #1 from notifying anyone."""
    flat = re.sub(r"([\\`*_{}\[\]|~$!])", r"\\\1", _CONTROL.sub(" ", text).strip())
    for character, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;")):
        flat = flat.replace(character, entity)
    return re.sub(r"([@#]|:(?=//))", "\\1\u200b", flat)


def code(text: str) -> str:
    flat = _CONTROL.sub(" ", text).strip()
    fence = "`" * (_longest_fence(flat) + 1)
    return f"{fence} {flat} {fence}" if "`" in flat else f"`{flat}`"


def block(text: str, language: str = "") -> str:
    fence = "`" * max(3, _longest_fence(text) + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header. Cells are plain text."""
    lines = ["| " + " | ".join(map(escape, row)) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def _longest_fence(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
