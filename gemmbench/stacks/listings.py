"""Listings of machine code. They are made in the cache, and reports get copies."""

import functools
import os
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmbench.model.code import NAME_CHARACTERS, Binaries, KernelCode
from gemmbench.stacks import sass
from gemmbench.stacks.cache import cache_dir
from gemmbench.support.files import locked, write_text

FOLDER = "listings"
_LONGEST_SECONDS = 60
_WARP = 32


class _Unlisted(Exception):
    """Why a kernel has no listing."""


def disassemble(binaries: Binaries) -> tuple[KernelCode, ...]:
    return tuple(_code_of(launch, binaries) for launch in binaries.launches)


def file_name(code: KernelCode) -> str:
    """Empty if it has no listing. The digest may come from a stored file, and so is checked."""
    return f"{code.digest}.sass" if re.fullmatch("[0-9a-f]{16}", code.digest) else ""


def copy(launched: Iterable[KernelCode], target: Path) -> list[Path]:
    """From the cache. Returns the copies of those it holds."""
    copies = []
    for name in filter(None, dict.fromkeys(map(file_name, launched))):
        original = cache_dir(FOLDER, name)
        if original.is_file():
            write_text(target / name, original.read_text(encoding="utf-8", errors="replace"))
            copies.append(target / name)
    return copies


def _code_of(launch: Mapping[str, Any], binaries: Binaries) -> KernelCode:
    symbol, (x, y, z) = launch["name"], launch["block"]
    code = KernelCode(
        name=symbol[:NAME_CHARACTERS],
        grid=tuple(launch["grid"]),
        block=(x, y, z),
        registers=launch["registers"],
        spill_bytes=launch["spill_bytes"],
        shared_bytes=launch["shared_bytes"],
        resident_warps=launch["resident_blocks"] * -(-x * y * z // _WARP),
    )
    try:
        function = _only_function(symbol, binaries)
    except _Unlisted as reason:
        return replace(code, unlisted=str(reason))
    code = replace(
        code,
        digest=function.digest,
        main_loop=function.main_loop_opcodes,
        dependent_launch=function.dependent_launch,
    )
    path = cache_dir(FOLDER, file_name(code))
    with locked(path.parent):  # threads often hold the same kernel
        write_text(path, function.listing)
    return code


def _only_function(symbol: str, binaries: Binaries) -> sass.Function:
    found = {
        function.digest: function
        for file in binaries.files[symbol]
        for function in _functions(file, symbol, binaries.arch, tuple(binaries.tools))
    }
    if len(found) > 1:
        raise _Unlisted("several kernels of that name are loaded")
    if not found:
        raise _Unlisted("it is in a closed or very large library, or was compiled in memory")
    return found.popitem()[1]


@functools.lru_cache(maxsize=64)
def _functions(file: str, symbol: str, arch: int, tools: Sequence[str]) -> list[sass.Function]:
    """Tries each cuobjdump, since an old one may not read what a new assembler wrote."""
    failure = "that needs cuobjdump and nvdisasm, from Triton or from the CUDA toolkit"
    for folder in tools:
        try:
            done = subprocess.run(
                [f"{folder}/cuobjdump", "-sass", "-fun", symbol, file],
                capture_output=True,
                errors="replace",
                timeout=_LONGEST_SECONDS,
                env=os.environ | {"PATH": f"{folder}:{os.environ.get('PATH', '')}"},  # for nvdisasm
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise _Unlisted(f"cuobjdump gave no answer: {type(error).__name__}") from None
        if done.returncode == 0:
            return sass.functions_for(done.stdout, symbol, arch)
        failure = f"cuobjdump cannot read {Path(file).name}"
    raise _Unlisted(failure)
