"""Building a .cu file for the stack in use, and calling it."""

import ctypes
import functools
import inspect
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gemmbench.backends import tiles
from gemmbench.model.measurement import Tile
from gemmbench.stacks import sources
from gemmbench.stacks.builds import Build, Target, older_cutlass_flags
from gemmbench.stacks.cutlass import cutlass_root
from gemmbench.support.errors import Unsupported

_POINTERS = ("a", "b", "out", "first_extra", "second_extra", "workspace")
_INTEGERS = ("m", "n", "k", "group", "swizzle", "along_m", "splits", "multiprocessors")
# The parts of a tile that are arguments. The rest are compiled in.
RUN_TIME_SETTINGS = {"swizzle": 1, "along_m": 0, "splits": 1}


class _Call(ctypes.Structure):
    """`Call` in call.cuh, and then what `GroupedCall` in sm90_grouped.cu adds to it."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in _POINTERS),
        *((name, ctypes.c_int) for name in _INTEGERS),
        ("groups", ctypes.c_int),
    )


@functools.cache
def current_target() -> Target:
    import torch

    if not torch.cuda.is_available():
        raise Unsupported("needs a GPU")
    major, minor = torch.cuda.get_device_capability()
    return Target(10 * major + minor, cutlass_root())


def load_cuda(source: str | os.PathLike[str], flags: Sequence[str] = ()) -> ctypes.CDLL:
    """Builds a .cu file against the CUTLASS under test, through the cache, and loads it.

    A relative path starts from the calling file. Calling it again costs a dictionary lookup.
    """
    frame = inspect.currentframe()
    caller = frame.f_back.f_code.co_filename if frame and frame.f_back else "."
    return _load_beside(caller, os.fspath(source), tuple(flags))


@functools.cache
def _load_beside(caller: str, source: str, flags: tuple[str, ...]) -> ctypes.CDLL:
    path = sources.at_point(Path(caller).resolve().parent / source)
    sources.sources_built.add(path)
    return _load(Build(path, current_target(), (*older_cutlass_flags(), *flags)))


@functools.cache
def _load(build: Build) -> ctypes.CDLL:
    # CUTLASS before 3.5.1 calls the driver directly. Builds do not link it, so that a machine with
    # no driver can make them.
    ctypes.CDLL("libcuda.so.1", ctypes.RTLD_GLOBAL)
    return ctypes.CDLL(str(build.ensure()))


def launcher(name: str, build: Callable[[Target, Tile], Build]) -> Callable[..., None]:
    """A kernel's function, for a source that implements call.cuh."""

    @functools.cache
    def load(tile: tuple[tuple[str, int], ...]) -> ctypes.CDLL:
        library = _load(build(current_target(), dict(tile)))
        library.gemm_workspace.restype = ctypes.c_size_t
        library.gemm_run.restype = ctypes.c_char_p
        return library

    def launch(a: Any, b: Any, *extras: Any, out: Any, group: int = 0) -> None:
        import torch

        (m, k), n = a.shape, out.shape[1]
        tile = tiles.choose(name, current_target().arch, m, n, k)
        library = load(tuple(tile.items()))
        call = _Call(
            *(tensor.data_ptr() for tensor in (a, b, out, *extras)),
            m=m,
            n=n,
            k=k,
            group=group,
            groups=len(b) if b.dim() == 3 else 1,
            **{key: tile.get(key, default) for key, default in RUN_TIME_SETTINGS.items()},
            multiprocessors=torch.cuda.get_device_properties(a.device).multi_processor_count,
        )
        if size := library.gemm_workspace(ctypes.byref(call)):
            workspace = torch.empty(size, dtype=torch.uint8, device=a.device)
            call.workspace = workspace.data_ptr()
        stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
        if error := library.gemm_run(ctypes.byref(call), stream):
            raise RuntimeError(f"the launch failed: {error.decode()}")

    return launch
