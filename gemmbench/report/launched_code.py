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
    """Where two Tritons brought different assemblers. The names are sides as `compare` takes them.

    The command holds the older assembler still, since an old Triton refuses a new one.
    """
    first, second = old.get("ptxas"), new.get("ptxas")
    chosen = any("ptxas" in name.lower() for name in (old_name, new_name))
    if chosen or not (first and second) or first == second:
        return None
    if old.get("triton") == new.get("triton"):
        return None
    held = min(first, second, key=lambda version: [*map(int, re.findall(r"\d+", version))])
    sides = [f"{name},ptxas-{held}" for name in (old_name, new_name)]
    return AssemblerNote(
        f"These Tritons bring different assemblers, ptxas {first} and {second}, so a change may be "
        "the doing of either. This holds ptxas still:",
        shlex.join(["gemmbench", "compare", *sides, *options]),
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


def diff_command(old: Measurement, new: Measurement, folder: Path) -> str:
    """For the listings of the two main kernels. Empty unless both are in `folder`, and differ."""
    names = [listings.file_name(main_kernel(m.code)) for m in (old, new) if m.code]
    paths = [str(folder / name) for name in dict.fromkeys(names) if (folder / name).is_file()]
    return shlex.join(["diff", "-u", *paths]) if len(paths) == 2 else ""
