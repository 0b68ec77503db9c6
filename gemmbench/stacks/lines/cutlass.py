"""CUTLASS's releases. It is headers, so nothing is imported: builds find it by CUTLASS_DIR."""

import functools
import os
import time
from pathlib import Path

from gemmbench.stacks.builds import tree_digest
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.cutlass import cutlass_root, cutlass_version, headers_under, python_interface
from gemmbench.stacks.lines.line import CallTrace, Line, holds_any
from gemmbench.support.errors import UsageError

_BEGAN = time.time()  # a worker loads the lines before any kernel


class _Cutlass(Line):
    def locate(self, folder: Path) -> Path | None:
        return headers_under(folder)

    def locate_installed(self) -> Path | None:
        return cutlass_root()

    def version_at(self, located: Path) -> str:
        return cutlass_version(located)

    def digest(self, located: Path) -> str:
        return f"headers {tree_digest(located / 'include')[:8]}"

    def sources_in(self, folder: Path) -> Path:
        root = headers_under(folder.parent if folder.name == "include" else folder)
        if root is None:
            raise UsageError(f"{folder} holds no include/cutlass/cutlass.h.")
        return root

    def touched_by(self, call: CallTrace) -> bool:
        # By its folder, since CuTe DSL has the same module name and reads no header.
        interface = python_interface()
        return bool(interface and any(f.startswith(f"{interface}/") for f in call.files)) or any(
            _built_against_cutlass(binary) and _may_hold(binary, call.launches)
            for binary in call.binaries
        )


@functools.cache  # asked of every loaded binary, for every case
def _built_against_cutlass(binary: Path) -> bool:
    if binary.is_relative_to(cache_dir("builds")):
        headers = binary.with_suffix(".headers")
        return headers.exists() and "include/cut" in headers.read_text()  # cutlass/ or cute/
    if binary.is_relative_to(cache_dir("triton")):
        return False
    # Another build system's: kept in a folder of this stack's own, or made since the worker began.
    homes = (os.environ.get(name) for name in ("TORCH_EXTENSIONS_DIR", "GEMMBENCH_BUILT"))
    if any(home and binary.is_relative_to(home) for home in homes):
        return True
    return not binary.exists() or binary.stat().st_mtime > _BEGAN


def _may_hold(binary: Path, launches: list[str]) -> bool:
    """Whether it holds a kernel that was launched. Where that cannot be told, loading counts."""
    return not launches or not binary.exists() or holds_any(binary, launches)


LINE = _Cutlass(
    name="cutlass",
    place=1,
    package="nvidia-cutlass",
    repository="NVIDIA/cutlass",
    tags_variable="GEMMBENCH_CUTLASS_URL",
    oldest="3.3.0",
    clone_marker="include/cutlass/cutlass.h",
    module=None,
    variable="CUTLASS_DIR",
    header_folders=("include/", "tools/util/include/"),  # a tenth of a clone
    in_curves_on=("cuda",),
)
