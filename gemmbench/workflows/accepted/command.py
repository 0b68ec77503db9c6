"""`gemmbench accept`."""

import itertools
import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gemmbench.stacks import git
from gemmbench.store.ledger import Ledger
from gemmbench.support.errors import UsageError, suggest
from gemmbench.support.files import replacing
from gemmbench.support.json5_editing import with_value
from gemmbench.verdicts.acceptance import Acceptance, Between
from gemmbench.verdicts.alarms import Alarm
from gemmbench.verdicts.changes import short_id
from gemmbench.workflows.accepted import entries, reported
from gemmbench.workflows.accepted.alarms import findings
from gemmbench.workflows.accepted.register import Register, config_file
from gemmbench.workflows.config import FILES, Config, load_config
from gemmbench.workflows.context import scratch_catalog
from gemmbench.workflows.request import Request


class Accepted(NamedTuple):
    file: Path
    cases: list[Acceptance]
    alarms: list[Alarm]


def accept(words: Sequence[str], why: str, between: Between) -> Accepted:
    """Each word is an id, or a case with its size, as a comparison's Markdown gives it."""
    if not (why := os.fsencode(why).decode(errors="replace").strip()):
        raise UsageError("--why needs a reason, for whoever reads asv.conf.json later.")
    config, file, seen = load_config(), config_file(), reported.recall()
    ids = [word.strip().lower() for word in words if ":" not in word]
    cases = [_spelled_out(word, between, why) for word in words if ":" in word]
    cases += [replace(seen[name], why=why) for name in ids if name in seen]
    if file is None and not (ids and set(ids) <= seen.keys()):
        raise UsageError(
            f"There is no {FILES[0]} here. Run this in the folder that compare ran in."
        )
    alarms = _alarms(config, [name for name in ids if name not in seen], list(seen))
    text = file.read_bytes().decode() if file else _new_config()
    register = Register(config, scratch_catalog(config, Request()))
    for case in cases:
        text = with_value(text, (*entries.CASES, _key(case, register)), entries.entry_of(case))
    for alarm in alarms:
        text = with_value(text, (*entries.ALARMS, alarm.id), why)
    with replacing(file or FILES[0]) as partial:
        partial.write_bytes(text.encode())
        if file:
            shutil.copymode(file, partial)
    return Accepted(file or FILES[0], cases, alarms)


def _spelled_out(word: str, between: Between, why: str) -> Acceptance:
    """From ID:KERNEL/PROBLEM:slower=1.3, which needs no comparison on this machine."""
    name, _, rest = word.partition(":")
    case, _, size = rest.rpartition(":")
    kernel, _, problem = case.rpartition("/")
    fields = dict(part.partition("=")[::2] for part in size.split(","))
    if short_id(kernel, problem) != name or fields.keys() - {"slower", "error", "fault"}:
        raise UsageError(f"{word!r} is not a case as compare's report gives it. Paste it whole.")
    entry = {"format": 1, "case": case, "between": between, "why": why}
    return entries.acceptance_from(name, entry | fields)


def _alarms(config: Config, ids: list[str], compared: list[str]) -> list[Alarm]:
    known = Ledger(config.results).alarms
    if set(ids) - known.keys():
        known = findings(config) | known
    for name in (name for name in ids if name not in known):
        if not entries.ID.fullmatch(name):
            raise UsageError(f"{name!r} is not an id, which has 12 hex digits.")
        raise UsageError(
            f"Neither compare nor the results in this folder have reported {name}."
            f"{suggest(name, [*known, *compared])} For a night's alarm, pull its results first. "
            "For a comparison on another machine, paste the whole command from its report."
        )
    return [known[name] for name in ids]


def _key(case: Acceptance, register: Register) -> str:
    """A change that has grown takes its old entry's place. One that is merged keeps its entry."""
    own = (key for key, other in register.cases.items() if other.id == case.id)
    unmerged = (key for key in own if register.crosses(register.cases[key], case.between))
    keys = itertools.chain([case.id], (f"{case.id}-{n}" for n in itertools.count(2)))
    return next(unmerged, None) or next(key for key in keys if key not in register.cases)


def _new_config() -> str:
    """For a folder in which compare runs with no suite."""
    top = git.maybe(Path(), "rev-parse", "--show-toplevel") if shutil.which("git") else ""
    values = {
        "version": 1,
        "project": Path(top).resolve().name,
        "plugins": [".gemmbench.asv_plugin"],
        "repo": ".",
        "dvcs": "gemmbench",
        "environment_type": "gemmbench",
        "benchmark_dir": "",
    }
    return json.dumps(values, indent=2) + "\n"
