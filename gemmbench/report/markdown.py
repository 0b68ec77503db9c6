"""Markdown in which a kernel's name or message stays text."""

import re
from collections.abc import Sequence
from itertools import accumulate

_CONTROL = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")
_CELL_CHARACTERS, _SENTENCE_CHARACTERS = 150, 900
_UNLIMITED = 2**62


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


def table(rows: Sequence[Sequence[str]], room: int = _UNLIMITED) -> str:
    """The first row is the header. Cells are plain text.

    In `room` bytes, rows are left out from the end, but for the last, which may be a total.
    """
    if not rows:
        return ""
    cut = rows if room == _UNLIMITED else [list(map(clipped, row)) for row in rows]
    header, *body = ("| " + " | ".join(map(escape, row)) + " |" for row in cut)
    kept = fitting(body[-1:] + body[:-1], room - len(header))
    lines = [header, "|" + "---|" * len(rows[0]), *kept[1:], *kept[:1]]
    return "\n".join(lines) + _left_out(len(body) - len(kept))


def bullets(sentences: Sequence[str], room: int) -> str:
    kept = fitting([f"- {escape(clipped(s, _SENTENCE_CHARACTERS))}" for s in sentences], room)
    return "\n".join(kept) + _left_out(len(sentences) - len(kept))


def paragraphs(sentences: Sequence[str], room: int) -> str:
    kept = fitting([escape(clipped(text, _SENTENCE_CHARACTERS)) for text in sentences], room)
    return "\n\n".join(kept) + _left_out(len(sentences) - len(kept))


def folded(title: str, body: str) -> str:
    return f"<details><summary>{escape(title)}</summary>\n\n{body}\n\n</details>"


def clipped(text: str, characters: int = _CELL_CHARACTERS) -> str:
    return text if len(text) <= characters else f"{text[: characters - 1]}…"


def fitting(lines: Sequence[str], room: int) -> list[str]:
    """The first lines that fit in that many bytes, with a few between each two."""
    used = accumulate(len(line.encode(errors="replace")) + 5 for line in lines)
    return [line for line, size in zip(lines, used, strict=True) if size <= room]


def _left_out(count: int) -> str:
    return f"\n\nAnd {count} more, which --json lists." if count else ""


def _longest_fence(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
