"""Finding the files that hold a call's machine code: Triton's cubins, and loaded libraries."""

import contextlib
import functools
import hashlib
import mmap
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import FrameType
from typing import Any

from gemmbench.judge.sequence import trial_to_time
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.code import Binaries
from gemmbench.model.problem import Problem
from gemmbench.stacks.builds import find_nvcc
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.machine import find_gpu
from gemmbench.support.files import replacing
from gemmbench.timing.samplers import GpuSampler
from gemmbench.worker import usage

# NVIDIA's licence forbids taking these apart.
_CLOSED_LIBRARIES = ("libcublas", "libcudnn", "libcusparse", "libcuda.")
# cuobjdump unpacks all of a library to find one kernel.
_LARGEST_BYTES = 200 * 2**20


class _DetailedSampler(GpuSampler):
    launches_in_detail = True


def binaries_of(tested: KernelUnderTest, problem: Problem) -> Binaries:
    """Empty if the call cannot be captured in a CUDA graph, which is what tells its launches."""
    gpu, trial = find_gpu(), trial_to_time(tested, problem)
    if gpu is None or trial is None or trial.tiled:
        return Binaries()
    tested.find_outputs(trial.shape)
    sampler = _DetailedSampler(tested, trial)
    sampler.capture()
    with sampler.calling(), triton_cubins() as cubins:
        sampler.call()
        tested.synchronise()
    return located(sampler.launches, cubins, usage.loaded_binaries(), gpu.arch)


def located(
    launches: list[dict[str, Any]], cubins: Iterable[bytes], libraries: Iterable[Path], arch: int
) -> Binaries:
    files = {}
    for symbol in {launch["name"] for launch in launches}:
        named = symbol.encode() + b"\0"
        found = [_saved(cubin) for cubin in cubins if named in cubin]
        found = found or [library for library in libraries if _may_define(library, named)]
        files[symbol] = sorted(map(str, found))
    return Binaries(launches, files, arch, _tool_folders())


@contextlib.contextmanager
def triton_cubins() -> Iterator[set[bytes]]:
    """Yields a set, which gets the cubin of each Triton kernel that is launched meanwhile."""
    cubins: set[bytes] = set()

    def note(frame: FrameType, event: str, returned: Any) -> None:
        if event != "return":
            return
        # Triton returns the kernel that it ran, and Inductor's launchers hold theirs.
        held: Any
        for held in (returned, frame.f_locals.get("self"), frame.f_globals.get("bin")):
            if type(held).__name__ == "CompiledKernel" and "cubin" in getattr(held, "asm", ()):
                cubins.add(held.asm["cubin"])
            elif type(held).__name__ == "StaticallyLaunchedCudaKernel":
                cubins.update(_cached_cubin(held))

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        yield cubins
    finally:
        sys.setprofile(earlier)


def _cached_cubin(kernel: Any) -> list[bytes]:
    """Inductor's own launcher lets go of the cubin once it is loaded."""
    from triton.runtime.cache import get_cache_manager

    path = get_cache_manager(kernel.hash).get_file(f"{kernel.name}.cubin")
    return [Path(path).read_bytes()] if path else []


def _saved(cubin: bytes) -> Path:
    path = cache_dir("listings", f"{hashlib.sha256(cubin).hexdigest()[:16]}.cubin")
    with replacing(path) as partial:
        partial.write_bytes(cubin)
    return path


@functools.cache
def _may_define(library: Path, symbol: bytes) -> bool:
    if library.name.startswith(_CLOSED_LIBRARIES) or not library.is_file():
        return False
    if not 0 < library.stat().st_size <= _LARGEST_BYTES:
        return False
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        return content.find(symbol) >= 0 and content.find(b".nv_fatbin") >= 0


def _tool_folders() -> list[str]:
    """Triton's first, which suit the assembler that it brings."""
    folders = [Path(entry, "triton/backends/nvidia/bin") for entry in sys.path]
    folders += [Path(tool).parent for tool in (find_nvcc(), shutil.which("cuobjdump")) if tool]
    return [str(folder) for folder in dict.fromkeys(folders) if (folder / "cuobjdump").is_file()]
