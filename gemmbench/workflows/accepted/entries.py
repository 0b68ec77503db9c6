"""The two lists of acceptances in asv.conf.json: of a night's alarms, and of compared cases."""

import re
from dataclasses import asdict
from typing import Annotated, Any, Literal

import msgspec

from gemmbench.support.errors import UsageError
from gemmbench.verdicts.acceptance import Acceptance, Between

ALARMS, CASES = ("gemmbench", "nightly", "accepted"), ("gemmbench", "accepted_cases")
ID = re.compile(r"[0-9a-f]{12}")
_LARGEST = 1e300  # which leaves out infinity


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    format: Literal[1]
    why: Annotated[str, msgspec.Meta(pattern=r"\S")]
    case: str = ""
    slower: Annotated[float, msgspec.Meta(ge=1, le=_LARGEST)] | None = None
    error: Annotated[float, msgspec.Meta(ge=0, le=_LARGEST)] | None = None
    fault: str = ""
    between: Between = {}


def reasons_of(values: dict[str, Any]) -> dict[str, str]:
    """Why each alarm is accepted, by its id. `values` are what asv.conf.json holds."""
    reasons = {}
    for name, reason in _table(values, ALARMS, '"accepted": {"ID": "the reason"}').items():
        if not ID.fullmatch(name.strip().lower()):
            raise UsageError(f"asv.conf.json: {name!r} is not an id, which has 12 hex digits.")
        if not (isinstance(reason, str) and reason.strip()):
            raise UsageError(f"asv.conf.json: accepting {name} needs a reason, in quotes.")
        reasons[name.strip().lower()] = reason.strip()
    return reasons


def cases_of(values: dict[str, Any]) -> dict[str, Acceptance]:
    """By key: the case's id, and after a hyphen a number, where it has changed more than once."""
    table = _table(values, CASES, '"accepted_cases": {}, and let gemmbench accept fill it')
    try:
        return {key: acceptance_from(key.partition("-")[0], entry) for key, entry in table.items()}
    except UsageError as error:
        raise UsageError(f'asv.conf.json, under "accepted_cases": {error}') from None


def acceptance_from(name: str, entry: object) -> Acceptance:
    if not ID.fullmatch(name):
        raise UsageError(f"{name!r} is not an id, which has 12 hex digits.")
    try:
        fields = msgspec.structs.asdict(msgspec.convert(entry, _Entry, strict=False))
    except msgspec.ValidationError as error:
        raise UsageError(f"{name} cannot be read: {error}.") from None
    del fields["format"]
    return Acceptance(name, **fields)


def entry_of(acceptance: Acceptance) -> dict[str, object]:
    fields = asdict(acceptance)
    del fields["id"]
    return {"format": 1} | {key: value for key, value in fields.items() if value or value == 0}


def _table(values: dict[str, Any], path: tuple[str, ...], form: str) -> dict[str, Any]:
    for key in path:
        values = values.get(key, {})
        if not isinstance(values, dict):
            wanted = form if key == path[-1] else f'"{key}": {{...}}'
            raise UsageError(f"asv.conf.json: write {wanted}.")
    return values
