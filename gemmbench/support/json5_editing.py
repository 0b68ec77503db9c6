"""Setting one value in a JSON5 text, and leaving its comments and layout as they are."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import json5

_TOKEN = re.compile(
    r"""(?P<blank>[\s\ufeff]+|//[^\r\n]*|/\*.*?\*/)
    |"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'
    |[][{}:,]|[^][{}:,\s/]+""",
    re.DOTALL | re.VERBOSE,
)
_INDENT = "  "  # for a file that shows none of its own


class _Member(NamedTuple):
    key: str
    start: int  # of its key. Like the others, an index of a token
    first: int  # of its value
    last: int


def with_value(text: str, path: Sequence[str], value: object) -> str:
    """The text must be a valid object. Objects along the path are made where they are missing."""
    tokens = [match for match in _TOKEN.finditer(text) if not match["blank"]]
    opening = 0
    for depth, key in enumerate(path):
        members, closing = _members(tokens, opening)
        # Of two members with one key, a reader takes the last.
        found = next((member for member in reversed(members) if member.key == key), None)
        if found is None:
            return _added(text, tokens, (opening, closing), members, path[depth:], value)
        opening = found.first
    assert found is not None
    return text[: tokens[found.first].start()] + _dumped(value) + text[tokens[found.last].end() :]


def _members(tokens: list[re.Match[str]], opening: int) -> tuple[list[_Member], int]:
    """Of the object that opens at this token, with the token that closes it."""
    members, at = [], opening + 1
    while tokens[at][0] != "}":
        (key,) = json5.loads(f"{{{tokens[at][0]}: 0}}")
        last, depth = at + 1, 0
        while depth or last == at + 1:
            last += 1
            depth += (tokens[last][0] in ("{", "[")) - (tokens[last][0] in ("}", "]"))
        members.append(_Member(key, at, at + 2, last))
        at = last + 1 + (tokens[last + 1][0] == ",")
    return members, at


def _added(
    text: str,
    tokens: list[re.Match[str]],
    braces: tuple[int, int],
    members: list[_Member],
    path: Sequence[str],
    value: object,
) -> str:
    """After the object's last member, and any comments that follow that."""
    opening, closing = (tokens[index].start() for index in braces)
    before = tokens[braces[1] - 1]
    comma, own_comma = "," * (before[0] not in ("{", ",")), "," * (before[0] == ",")
    inside = text[before.end() : closing]
    comments = inside.rstrip()
    space = inside[len(comments) :]
    head = text[: before.end()] + comma + comments
    if "\n" not in text[opening:closing] and (members or "\n" not in text.strip()):
        for key in reversed(path):
            value = {key: value}
        return (
            head + " " * bool(members) + _dumped(value)[1:-1] + own_comma + space + text[closing:]
        )
    newline, outer = "\r\n" if "\r\n" in text else "\n", _indent_at(text, opening)
    step = _indent_at(text, tokens[1].start()) or _INDENT
    indent = (members and _indent_at(text, tokens[members[-1].start].start())) or outer + step
    lines = (indent + line for line in _lines(path, value, step))
    space = space if "\n" in space else newline + outer
    return head + newline + newline.join(lines) + own_comma + space + text[closing:]


def _lines(path: Sequence[str], value: object, step: str) -> list[str]:
    key, *rest = path
    if not rest:
        return [f"{_dumped(key)}: {_dumped(value)}"]
    return [f"{_dumped(key)}: {{", *(step + line for line in _lines(rest, value, step)), "}"]


def _indent_at(text: str, position: int) -> str:
    line = text[text.rfind("\n", 0, position) + 1 : position]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _dumped(value: object) -> str:
    # JSON5 readers refuse these two separators of lines inside a string.
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    return text.replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
