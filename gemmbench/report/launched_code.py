"""What reports say of the launched code, besides each change's own clauses."""

import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gemmbench.model.measurement import Measurement
from gemmbench.stacks import listings
from gemmbench.verdicts.code_changes import is_identical, main_kernel, mix_of


class AssemblerNote(NamedTuple):
    sentence: str
    command: str


def assembler_note(
    old_name: str,
    new_name: str,
    old: Mapping[str, Any],
    new: Mapping[str, Any],
    options: Sequence[str] = (),
) -> AssemblerNote | None:
    """Where two Tritons brought different assemblers. The names are sides as `compare` takes."""
    if not (held := assembler_to_hold(old_name, new_name, old, new)):
        return None
    sides = [f"{name},{held}" for name in (old_name, new_name)]
    return AssemblerNote(
        assembler_sentence(old, new), shlex.join(["gemmbench", "compare", *sides, *options])
    )


def assembler_to_hold(
    old_name: str, new_name: str, old: Mapping[str, Any], new: Mapping[str, Any]
) -> str | None:
    """The older of two Tritons' assemblers, as a point: an old Triton refuses a new one."""
    first, second = old.get("ptxas"), new.get("ptxas")
    chosen = any("ptxas" in name.lower() for name in (old_name, new_name))
    if chosen or not (first and second) or first == second:
        return None
    if old.get("triton") == new.get("triton"):
        return None
    older = min(first, second, key=lambda version: [*map(int, re.findall(r"\d+", version))])
    return f"ptxas-{older}"


def assembler_sentence(old: Mapping[str, Any], new: Mapping[str, Any]) -> str:
    return (
        f"These Tritons bring different assemblers, ptxas {old['ptxas']} and {new['ptxas']}, so a "
        "change may be the doing of either. This holds ptxas still:"
    )


def code_json(old: Measurement, new: Measurement) -> dict[str, Any] | None:
    """None unless both sides' code was read."""

    def side(m: Measurement) -> dict[str, Any]:
        code = main_kernel(m.code)
        return {
            "name": code.name,
            "listing": listings.file_name(code) or None,
            "main_loop": mix_of(code) if code.main_loop else None,
            "opcodes": code.main_loop,
            "registers": code.registers,
            "spill_bytes": code.spill_bytes,
            "shared_bytes": code.shared_bytes,
            "resident_warps": code.resident_warps,
        }

    if not (old.code and new.code):
        return None
    return {"identical": is_identical(old.code, new.code), "old": side(old), "new": side(new)}


def diff_command(old: Measurement, new: Measurement, folder: Path, start: Path = Path()) -> str:
    """For the listings of the two main kernels. Empty unless both are in `folder`, and differ.

    The command is to be run in the folder `start`, where that holds them.
    """
    names = [listings.file_name(main_kernel(m.code)) for m in (old, new) if m.code]
    shown = folder.relative_to(start) if folder.is_relative_to(start) else folder
    paths = [str(shown / name) for name in dict.fromkeys(names) if (folder / name).is_file()]
    return shlex.join(["diff", "-u", *paths]) if len(paths) == 2 else ""
