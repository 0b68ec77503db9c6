"""CUTLASS's Python interface as a kernel, for the two known cases that go through it."""

import contextlib
import functools
import importlib
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from gemmbench.backends.backend import BuiltIn
from gemmbench.kernels.kernel import kernel
from gemmbench.stacks.builds import find_nvcc, nvcc_version, older_cutlass_flags, tree_digest
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.cutlass import owning_its_name, python_interface
from gemmbench.support.errors import Unsupported


@functools.cache
def _package() -> Path:
    if nvcc_version() is None:
        raise Unsupported("needs nvcc, on PATH or under CUDA_HOME")
    if package := python_interface():
        return package
    raise Unsupported("needs CUTLASS's Python interface: install nvidia-cutlass")


@functools.cache
def _build_folder() -> Path:
    # Its own cache ignores the headers and nvcc, so each pair of those gets a folder.
    headers = tree_digest(_package().with_name("cutlass_library") / "source/include")
    folder = cache_dir("builds", f"python-interface-{headers}-{nvcc_version()}")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextlib.contextmanager
def _in_build_folder() -> Iterator[None]:
    """It keeps its builds in the working folder, and points `tempfile` there for good."""
    folder, scratch = Path.cwd(), tempfile.tempdir
    os.chdir(_build_folder())
    try:
        flags = " ".join(older_cutlass_flags())
        with mock.patch.dict(os.environ, NVCC_APPEND_FLAGS=flags), owning_its_name(_package()):
            yield
    finally:
        os.chdir(folder)
        tempfile.tempdir = scratch


@functools.cache
def _interface() -> Any:
    os.environ.setdefault("CUDA_INSTALL_PATH", str(Path(str(find_nvcc())).resolve().parents[1]))
    try:
        # It still uses the names that cuda-bindings 13 dropped.
        cuda: Any = importlib.import_module("cuda")
        for old, new in {"cuda": "driver", "cudart": "runtime", "nvrtc": "nvrtc"}.items():
            sys.modules[f"cuda.{old}"] = importlib.import_module(f"cuda.bindings.{new}")
            setattr(cuda, old, sys.modules[f"cuda.{old}"])
        cuda.__version__ = cuda.bindings.__version__
        with _in_build_folder():
            return importlib.import_module(_package().name)
    except ModuleNotFoundError as error:
        raise Unsupported(
            f"CUTLASS's Python interface needs {error.name}: nvidia-cutlass installs it"
        ) from None


def _preference(tile: Any) -> tuple[object, ...]:
    schedules = str((tile.kernel_schedule, tile.epilogue_schedule, tile.tile_scheduler))
    # Where it has this, it builds the tile divided by the cluster, even for Hopper.
    built = getattr(tile, "blackwell_threadblock_shape", tile.threadblock_shape)
    return (
        list(built[:2]) != [128, 128],
        "StreamK" in schedules,
        -schedules.count("TmaWarpSpecializedCooperative"),
        list(tile.cluster_shape) != [2, 1, 1],
        str((tile.threadblock_shape, tile.cluster_shape, tile.stages, tile.warp_count, schedules)),
    )


@functools.cache
def _plan(dtype: Any, simt: bool) -> Any:
    import torch

    cutlass = _interface()
    layouts = cutlass.LayoutType
    with _in_build_folder():
        plan = cutlass.op.Gemm(
            element=dtype,
            element_accumulator=torch.float32,
            layout_A=layouts.RowMajor,
            layout_B=layouts.ColumnMajor,
            layout_C=layouts.RowMajor,
        )
        if simt:
            plan.opclass = cutlass.OpcodeClass.Simt
        # Its own choice follows the order of a set, and so changes from process to process.
        plan.tile_description = min(plan.tile_descriptions(), key=_preference)
    return plan


def _preload() -> None:
    """The first plan takes seconds, since it lists every kernel that CUTLASS has."""
    import torch

    _plan(torch.float16, False)


def _known(
    name: str,
    *,
    as_reported: bool = False,
    simt: bool = False,
    expected_wrong: tuple[str, ...] = (),
    **declared: Any,
) -> BuiltIn:
    def run(a: Any, b: Any, *, out: Any) -> None:
        import torch

        plan = _plan(a.dtype, simt)
        stream = sys.modules["cuda.cuda"].CUstream(torch.cuda.current_stream().cuda_stream)
        # The reported call passes B with shape (N, K), and N is then read from B.shape[1].
        with _in_build_folder():
            plan.run(a, b.t() if as_reported else b, out, out, sync=False, stream=stream)

    declared |= {"uses": "cutlass", "devices": "cuda", "b_layout": "column", "contiguous": True}
    made = kernel(name=f"known-cutlass-python-{name}", align=8, **declared)(run)
    made = made.declaring(expected_wrong=expected_wrong)
    return BuiltIn.of(made, compiles_when_called=True, preload=_preload)


_SQUARE, _WIDE, _POSITIVE = "8x8192x8192", "8x12288x8192", "1024x1024x1024-uniform"

KERNELS = [
    _known(
        "reported",
        as_reported=True,
        dtype="float16",
        shapes=(_SQUARE, _WIDE),
        expected_wrong=(_WIDE,),
    ),
    _known("right", dtype="float16", shapes=(_SQUARE, _WIDE)),
    _known("tensorop", shapes=_POSITIVE, expected_wrong=(_POSITIVE,)),
    _known("simt", simt=True, shapes=_POSITIVE),
]
