"""What asv.conf.json holds under "gemmbench": {"nightly": ...}."""

import re
from typing import Any, NamedTuple

import msgspec

from gemmbench.support.errors import UsageError, suggest

_FORM = 'write "gemmbench": {"nightly": {"follow": ["cutlass"]}}.'


class Settings(NamedTuple):
    follow: list[str]
    pins: list[str]
    accepted: dict[str, str]  # the reason, by id


def settings_of(config: dict[str, Any]) -> Settings:
    ours = _field(config, "gemmbench", dict[str, Any], _FORM) or {}
    given = _field(ours, "nightly", dict[str, Any], _FORM) or {}
    for key in sorted(given.keys() - Settings._fields):
        raise UsageError(
            f'asv.conf.json: "nightly" has {key!r}, which is not one of '
            f"{', '.join(Settings._fields)}.{suggest(key, Settings._fields)}"
        )
    for key in sorted(ours.keys() & Settings._fields):
        raise UsageError(f'asv.conf.json: "{key}" belongs inside "gemmbench": {{"nightly": ...}}.')
    return Settings(_names(given, "follow"), _names(given, "pins"), _accepted(given))


def _field(table: dict[str, Any], key: str, kind: object, advice: str) -> Any:
    """None if it is left out. One at a time, so that each mistake has advice of its own."""
    try:
        return msgspec.convert(table[key], kind) if key in table else None
    except msgspec.ValidationError:
        raise UsageError(f"asv.conf.json: {advice}") from None


def _names(given: dict[str, Any], key: str) -> list[str]:
    value = _field(given, key, list[str] | str, f'"{key}" takes a list of names in quotes.') or ""
    text = value if isinstance(value, str) else ",".join(value)
    return [name.strip() for name in text.split(",") if name.strip()]


def _accepted(given: dict[str, Any]) -> dict[str, str]:
    advice = 'write "accepted": {"ID": "the reason"}.'
    accepted = _field(given, "accepted", dict[str, str], advice) or {}
    for name, reason in accepted.items():
        if not re.fullmatch(r"[0-9a-f]{12}", name.strip().lower()):
            raise UsageError(f"asv.conf.json: {name!r} is not an id, which has 12 hex digits.")
        if not reason.strip():
            raise UsageError(f"asv.conf.json: accepting {name} needs a reason.")
    return {name.strip().lower(): reason.strip() for name, reason in accepted.items()}
