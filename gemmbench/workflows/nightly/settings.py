"""What asv.conf.json holds under "gemmbench": {"nightly": ...}."""

from typing import Any, NamedTuple

import msgspec

from gemmbench.support.errors import UsageError, suggest
from gemmbench.workflows.accepted.entries import cases_of, reasons_of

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
    cases_of(config)  # so that a damaged entry stops the night before its work
    return Settings(_names(given, "follow"), _names(given, "pins"), reasons_of(config))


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
