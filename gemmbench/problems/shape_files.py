"""Reading what --shapes is given: shapes, or files that list them."""

import codecs
import re
from collections.abc import Iterable
from pathlib import Path

from gemmbench.errors import UsageError
from gemmbench.problems.problem import Problem

MOST_SHAPES, LARGEST_FILE = 10_000, 2**20
_SEPARATORS = r"[,;\s]+"


def read_shapes(items: Iterable[str]) -> tuple[Problem, ...]:
    problems: list[Problem] = []
    for item in items:
        if re.match(r"\s*[-+]?[0-9]+\s*[xX×*,]", item) and not _is_file(item):
            problems += _parse_line(item)
        elif _is_file(item):
            problems += _read_file(Path(item))
        else:
            raise UsageError(f"{item!r} is neither a shape, such as 128x2048x2048, nor a file.")
    unique = tuple(dict.fromkeys(problems))
    if len(unique) > MOST_SHAPES:
        raise UsageError(f"There are {len(unique)} shapes, and the limit is {MOST_SHAPES}.")
    return unique


def _is_file(item: str) -> bool:
    try:
        return Path(item).exists() and not Path(item).is_dir()
    except OSError:  # too long to be a name
        return False


def _parse_line(line: str) -> list[Problem]:
    words = re.split(_SEPARATORS, re.sub(r"\s*([xX×*])\s*", r"\1", line.replace('"', "")))
    return [Problem.parse(word) for word in words if word]


def _read_file(path: Path) -> list[Problem]:
    with path.open("rb") as file:
        data = file.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise UsageError(f"{path} is over the limit for a file of shapes, {LARGEST_FILE} bytes.")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    problems = []
    for number, line in enumerate(text.splitlines(), start=1):
        try:
            problems += _parse_line(line.split("#")[0])
        except UsageError as error:
            raise UsageError(f"{path}, line {number}: {error}") from None
    if not problems:
        raise UsageError(f"{path} lists no shapes. Write one MxNxK on each line.")
    return problems
