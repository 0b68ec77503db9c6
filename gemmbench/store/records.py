"""Reading a stored record as its type."""

import json
from typing import Any, TypeVar

import msgspec

_Record = TypeVar("_Record")
UNREADABLE = (ValueError, RecursionError, msgspec.MsgspecError)


def decode(text: str) -> Any:
    """Raises one of UNREADABLE."""
    try:
        return msgspec.json.decode(text)  # several times quicker, which a long history needs
    except UNREADABLE:
        return json.loads(text)  # only this takes the half of a character that a log can hold


def parse(text: str, kind: type[_Record]) -> _Record | None:
    """None if it is damaged or of a newer format. Keys that `kind` lacks are passed over."""
    try:
        return msgspec.convert(decode(text), kind)
    except UNREADABLE:
        return None
