"""Triton kernels. Triton itself is imported only when one is called."""

import functools
import importlib.util
from typing import Any

from gemmbench.backends import tiles
from gemmbench.backends.backend import Backend, BuiltIn, Candidates, WriteReproducer, elements_in
from gemmbench.backends.cuda.library import current_target
from gemmbench.backends.triton import candidates, reproducers
from gemmbench.kernels.kernel import Function, kernel
from gemmbench.model.measurement import Tile
from gemmbench.support.errors import Unsupported

Modes = dict[str, object]
_FP8 = "float8_e4m3fn"
_FP8_ARCH = 89  # the first with FP8 tensor cores


@functools.cache
def _require(arch: int, tma: bool = False) -> None:
    if current_target().arch < arch:
        raise Unsupported(f"needs sm{arch} or later, and this is sm{current_target().arch}")
    if importlib.util.find_spec("triton") is None:
        raise Unsupported("needs Triton: install triton")
    import triton.language

    if not hasattr(triton.language, "split"):  # came with input_precision, which cannot be asked
        raise Unsupported("this Triton is too old: tl.dot has no input_precision")
    if tma and importlib.util.find_spec("triton.tools.tensor_descriptor") is None:
        raise Unsupported("this Triton is too old: it has no tensor descriptors")


def _tile(name: str, out: Any) -> Tile:
    return tiles.choose(name, current_target().arch, *out.shape)


def _modes(precision: str | None = None, scaling: str = "", promote: bool = False) -> Modes:
    """The kernels' constexpr switches. `promote` adds each step's FP8 sum to a float32 total."""
    return {"PRECISION": precision, "SCALING": scaling, "PROMOTE": promote}


def _triton(
    name: str,
    function: Function,
    tried: Candidates,
    reproducer: WriteReproducer | None,
    b_layout: str = "column",
    **declared: Any,
) -> BuiltIn:
    made = kernel(name=name, uses="triton", devices="cuda", b_layout=b_layout, **declared)(function)
    return BuiltIn.of(made, compiles_when_called=True, candidates=tried, reproducer=reproducer)


def _portable(
    name: str,
    dtype: str,
    modes: Modes,
    tried: Candidates | None = None,
    arch: int = 80,
    **declared: Any,
) -> BuiltIn:
    def run(a: Any, b: Any, *scales: Any, out: Any) -> None:
        _require(arch)
        from gemmbench.backends.triton.portable import launch_dense

        launch_dense(a, b, scales, out, _tile(name, out), **modes)

    tried = candidates.tensor_cores(dtype) if tried is None else tried
    return _triton(name, run, tried, reproducers.portable(modes), dtype=dtype, **declared)


def _tma(name: str, dtype: str, modes: Modes, tried: Candidates, **declared: Any) -> BuiltIn:
    def run(a: Any, b: Any, *scales: Any, out: Any) -> None:
        _require(90, tma=True)
        from gemmbench.backends.triton.tma import launch_persistent

        launch_persistent(a, b, scales, out, _tile(name, out), **modes)

    row = elements_in(16, dtype)  # TMA moves rows of 16 bytes
    declared |= {"dtype": dtype, "align": (1, row, row), "contiguous": True}
    return _triton(name, run, tried, reproducers.persistent(modes), **declared)


def _portable_fp8(name: str, scaling: str, *, fast: bool = False) -> BuiltIn:
    modes = _modes(scaling=scaling, promote=not fast)
    return _portable(name, _FP8, modes, arch=_FP8_ARCH, scaling=scaling, fast_accumulation=fast)


def _tma_fp8(name: str, scaling: str, *, fast: bool = False) -> BuiltIn:
    modes = _modes(scaling=scaling, promote=not fast)
    tried = candidates.persistent(_FP8) if fast else candidates.PERSISTENT_PROMOTING
    return _tma(name, _FP8, modes, tried, scaling=scaling, fast_accumulation=fast)


def _pack(a: Any, codes: Any, scales: Any, zeros: Any) -> tuple[Any, ...]:
    _require(80)
    from gemmbench.backends.triton.portable import pack_int4

    return a, pack_int4(codes, len(codes) // len(scales)), scales, zeros


def _int4(*arguments: Any, out: Any) -> None:
    from gemmbench.backends.triton.portable import launch_int4

    launch_int4(*arguments, out=out, tile=_tile("triton-int4", out))


def _known(name: str, shape: str) -> BuiltIn:
    """It claims float32, and leaves tl.dot at its default."""
    made = _portable(name, "float32", _modes(), tried={}, shapes=shape)
    return BuiltIn.of(made.declaring(expected_wrong=(shape,)))


KERNELS = [
    _portable("triton-ieee", "float32", _modes("ieee"), candidates.IEEE, b_layout="row"),
    _portable("triton-tf32", "float32", _modes("tf32"), precision="tf32"),
    _portable("triton-tf32x3", "float32", _modes("tf32x3"), precision="tf32x3"),
    _portable("triton-bf16", "bfloat16", _modes()),
    _portable("triton-fp16", "float16", _modes()),
    _portable_fp8("triton-fp8-tensor", "tensor"),
    _portable_fp8("triton-fp8-tensor-fast", "tensor", fast=True),
    _portable_fp8("triton-fp8-row", "row"),
    _portable_fp8("triton-fp8-row-fast", "row", fast=True),
    _triton(
        "triton-int4",
        _int4,
        candidates.INT4,
        reproducers.int4(),
        dtype="bfloat16",
        weights="int4",
        contiguous=True,
        prepare=_pack,
    ),
    _tma(
        "triton-tma-tf32", "float32", _modes("tf32"), candidates.PERSISTENT_TF32, precision="tf32"
    ),
    _tma("triton-tma-bf16", "bfloat16", _modes(), candidates.persistent("bfloat16")),
    _tma("triton-tma-fp16", "float16", _modes(), candidates.persistent("float16")),
    _tma_fp8("triton-tma-fp8-tensor", "tensor"),
    _tma_fp8("triton-tma-fp8-tensor-fast", "tensor", fast=True),
    _tma_fp8("triton-tma-fp8-row", "row"),
    _tma_fp8("triton-tma-fp8-row-fast", "row", fast=True),
    _known("known-triton-default-dot", "1024x1024x1024"),
]
BACKEND = Backend(KERNELS, place=3)
