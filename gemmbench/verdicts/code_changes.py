"""How the code that a case launches differs between two stacks, in words."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gemmbench.model.code import KernelCode

_KINDS = {
    "load": "LD LDG LDGSTS LDS LDSM LDTM UTMALDG UBLKCP",
    "store": "ST STG STS STSM STTM UTMASTG",
    "barrier": "BAR SYNCS WARPGROUP WARPSYNC DEPBAR LDGDEPBAR MEMBAR FENCE ARRIVES UTCBAR",
    "conversion": "F2F F2FP F2I F2IP I2F I2FP I2I I2IP FRND",
    "spill": "LDL STL",
    "float arithmetic": "FFMA FFMA2 FADD FADD2 FMUL FMUL2 HFMA2 HADD2 HMUL2 DFMA DADD DMUL",
}
_KIND_OF = {opcode: kind for kind, opcodes in _KINDS.items() for opcode in opcodes.split()}
_ALWAYS_SHOWN = ("tensor", "load", "barrier", "conversion")
_OPCODES_SHOWN = 6
_RESOURCES = {
    "registers": "registers",
    "spill_bytes": "spilled bytes",
    "shared_bytes": "bytes of shared memory",
    "resident_warps": "resident warps",
}


def is_identical(old: Sequence[KernelCode], new: Sequence[KernelCode]) -> bool | None:
    """None if that cannot be told, for want of a listing."""
    if not (old and new):
        return None
    if all(code.digest for code in (*old, *new)):
        return [code.digest for code in old] == [code.digest for code in new]
    # Whatever their instructions, these would differ with them.
    before, after = ([(c.registers, c.spill_bytes) for c in side] for side in (old, new))
    return None if before == after else False


def mix_of(code: KernelCode) -> dict[str, int]:
    """The main loop's instructions, by kind."""
    counts = dict.fromkeys(["tensor", *_KINDS, "other"], 0)
    for opcode, count in code.main_loop.items():
        counts["tensor" if "MMA" in opcode else _KIND_OF.get(opcode, "other")] += count
    return counts


def main_kernel(launched: Sequence[KernelCode]) -> KernelCode:
    """The one that multiplies, as against one that packs, clears or reduces."""
    return max(
        launched, key=lambda code: (mix_of(code)["tensor"], code.shared_bytes, code.registers)
    )


def code_changes(old: Sequence[KernelCode], new: Sequence[KernelCode]) -> Iterator[str]:
    """Clauses for a report. There are none unless both sides' code was read."""
    if not (old and new):
        return
    before, after = main_kernel(old), main_kernel(new)
    identical = is_identical(old, new)
    moved = identical and [_launch(code) for code in old] != [_launch(code) for code in new]
    if identical and not moved:
        yield "the launched code is identical"
        return
    if identical:
        yield "the launched code is identical, and is launched differently"
    elif unlisted := before.unlisted or after.unlisted:
        known = "differs" if identical is False else "may be the same"
        yield f"the launched code {known}, and has no listing: {unlisted}"
    elif before.digest == after.digest:
        yield "the code of its main kernel is identical, and its other launches may differ"
    else:
        yield "the launched code differs"
        # It moves a short kernel's time by a tenth either way, and no main loop shows it.
        if {before.dependent_launch, after.dependent_launch} == {True, False}:
            change = "gains" if after.dependent_launch else "loses"
            yield f"it {change} programmatic dependent launch, by which one call overlaps the next"
        yield _loop_change(before, after)
    yield from launch_changes([code.name for code in old], [code.name for code in new])
    if (before.grid, before.block) != (after.grid, after.block):
        yield f"its launch went from {_grid_text(before)} to {_grid_text(after)}"
    yield _counts({t: (getattr(before, k), getattr(after, k)) for k, t in _RESOURCES.items()})


def launch_changes(old: Sequence[str], new: Sequence[str]) -> list[str]:
    """A clause, if the kernels that are launched have other names."""
    # A mangled name moves with every template argument, and tells a reader nothing.
    before, after = (
        " + ".join("a C++ kernel" if name.startswith("_Z") else name for name in names)
        for names in (old, new)
    )
    return [f"it launches {after}, in place of {before}"] if before != after else []


def _loop_change(before: KernelCode, after: KernelCode) -> str:
    if not (before.main_loop and after.main_loop):
        return "no main loop was found to compare"
    first, second = mix_of(before), mix_of(after)
    shown = [kind for kind in first if kind in _ALWAYS_SHOWN or first[kind] != second[kind]]
    mix = _counts({kind: (first[kind], second[kind]) for kind in shown})
    if before.main_loop == after.main_loop:
        return f"its main loop has the same mix of instructions: {mix}"
    moves = Counter(after.main_loop)
    moves.subtract(before.main_loop)
    largest = sorted(filter(moves.get, moves), key=lambda opcode: (-abs(moves[opcode]), opcode))
    opcodes = ", ".join(f"{opcode} {moves[opcode]:+}" for opcode in largest[:_OPCODES_SHOWN])
    total = _from_to(sum(first.values()), sum(second.values()))
    return f"its main loop has {total} instructions: {mix} ({opcodes})"


def _counts(by_name: Mapping[str, tuple[int, int]]) -> str:
    return ", ".join(f"{_from_to(*counts)} {name}" for name, counts in by_name.items())


def _from_to(before: int, after: int) -> str:
    return f"{before:,}" if before == after else f"{before:,} → {after:,}"


def _launch(code: KernelCode) -> tuple[object, ...]:
    return code.grid, code.block, code.shared_bytes


def _grid_text(code: KernelCode) -> str:
    grid, block = ("×".join(map(str, sizes)) for sizes in (code.grid, code.block))
    return f"{grid} blocks of {block} threads"
