"""The lines of a file of shapes that were left out, or that might be read in another way."""

_MOST_NAMED = 10


class Doubts:
    def __init__(self) -> None:
        self._lines: dict[str, dict[int, None]] = {}

    def add(self, line: int, predicate: str) -> None:
        """`predicate` ends a sentence about one line."""
        self._lines.setdefault(predicate, {})[line] = None

    def left_out(self, line: int, taken_for: str) -> None:
        self.add(line, f"is left out, taken for {taken_for}")

    @property
    def sentences(self) -> list[str]:
        return [f"{_named(list(lines))} {predicate}." for predicate, lines in self._lines.items()]


def _named(lines: list[int]) -> str:
    names = list(map(str, lines[:_MOST_NAMED]))
    if len(lines) == 1:
        return f"line {names[0]}"
    last = f"{len(lines) - _MOST_NAMED:,} more" if len(lines) > _MOST_NAMED else names.pop()
    return f"each of lines {', '.join(names)} and {last}"
