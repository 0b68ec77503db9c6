"""What asv.conf.json holds under "gemmbench": {"nightly": ...}."""

import re
from typing import Any, NamedTuple

from gemmbench.support.errors import UsageError, suggest


class Settings(NamedTuple):
    follow: list[str]
    pins: list[str]
    accepted: dict[str, str]  # the reason, by id


def settings_of(config: dict[str, Any]) -> Settings:
    ours = config.get("gemmbench", {})
    given = ours.get("nightly", {}) if isinstance(ours, dict) else None
    if not isinstance(given, dict):
        raise UsageError('asv.conf.json: write "gemmbench": {"nightly": {"follow": ["cutlass"]}}.')
    for key in sorted(given.keys() - Settings._fields):
        raise UsageError(
            f'asv.conf.json: "nightly" has {key!r}, which is not one of '
            f"{', '.join(Settings._fields)}.{suggest(key, Settings._fields)}"
        )
    for key in sorted(ours.keys() & Settings._fields):
        raise UsageError(f'asv.conf.json: "{key}" belongs inside "gemmbench": {{"nightly": ...}}.')
    return Settings(_names(given, "follow"), _names(given, "pins"), _accepted(given))


def _names(given: dict[str, Any], key: str) -> list[str]:
    value = given.get(key, [])
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise UsageError(f'asv.conf.json: "{key}" takes a list of names in quotes.')
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _accepted(given: dict[str, Any]) -> dict[str, str]:
    value = given.get("accepted", {})
    if not isinstance(value, dict):
        raise UsageError('asv.conf.json: write "accepted": {"ID": "the reason"}.')
    for name, reason in value.items():
        if not re.fullmatch(r"[0-9a-f]{12}", name.strip().lower()):
            raise UsageError(f"asv.conf.json: {name!r} is not an id, which has 12 hex digits.")
        if not (isinstance(reason, str) and reason.strip()):
            raise UsageError(f"asv.conf.json: accepting {name} needs a reason.")
    return {name.strip().lower(): reason.strip() for name, reason in value.items()}
