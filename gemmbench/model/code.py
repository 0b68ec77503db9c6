"""The machine code that one call launched on a GPU."""

from dataclasses import dataclass, field
from typing import Any

NAME_CHARACTERS = 160  # that are kept. A CUTLASS kernel's name runs to thousands


@dataclass(frozen=True)
class KernelCode:
    """One launch. Its listing is a file of its own, named by `digest`."""

    name: str
    grid: tuple[int, ...] = ()
    block: tuple[int, ...] = ()
    registers: int = 0
    spill_bytes: int = 0
    shared_bytes: int = 0
    resident_warps: int = 0  # its occupancy of one multiprocessor
    digest: str = ""  # of its instructions' bits
    main_loop: dict[str, int] = field(default_factory=dict)  # how many of each opcode
    unlisted: str = ""  # why there is no listing, and so no digest or main loop
    dependent_launch: bool | None = None  # whether it has the instructions for that, if known


@dataclass
class Binaries:
    """Where a worker found the code of one call's launches."""

    launches: list[dict[str, Any]] = field(default_factory=list)  # with their names whole
    files: dict[str, list[str]] = field(default_factory=dict)  # the cubins or libraries, by name
    arch: int = 0
    tools: list[str] = field(default_factory=list)  # the folders that hold a cuobjdump
