"""Reading a stored record as its type."""

import json
from typing import TypeVar

import msgspec

_Record = TypeVar("_Record")
UNREADABLE = (ValueError, RecursionError, msgspec.ValidationError)


def parse(text: str, kind: type[_Record]) -> _Record | None:
    """None if it is damaged or of a newer format. Keys that `kind` lacks are passed over."""
    try:
        # Not msgspec's own decoder, which refuses the half of a character that a log can hold.
        return msgspec.convert(json.loads(text), kind)
    except UNREADABLE:
        return None
