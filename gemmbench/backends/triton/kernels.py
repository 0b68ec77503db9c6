"""Triton kernels. Triton itself is imported only when one is called."""

import functools
import importlib.util
from dataclasses import replace
from typing import Any

from gemmbench.backends import tiles
from gemmbench.backends.cuda.library import current_target
from gemmbench.formats.numbers import FORMATS, FP8
from gemmbench.kernels.kernel import Function, Kernel, kernel
from gemmbench.model.measurement import Tile
from gemmbench.model.spec import Spec
from gemmbench.support.errors import Unsupported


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


def _triton(name: str, function: Function, **declared: Any) -> Kernel:
    made = kernel(name=name, uses="triton", devices="cuda", **declared)(function)
    return replace(made, compiles_when_called=True)


def _modes(declared: dict[str, Any], input_precision: str | None) -> dict[str, Any]:
    return {
        "PRECISION": input_precision,
        "SCALING": declared.get("scaling", ""),
        "PROMOTE": declared["dtype"] == FP8 and not declared.get("fast_accumulation"),
    }


def modes_of(spec: Spec) -> dict[str, Any]:
    precision = spec.precision.replace("float32", "ieee") if spec.dtype == "float32" else None
    return _modes(vars(spec), precision)


def _portable(name: str, input_precision: str | None = None, **declared: Any) -> Kernel:
    modes = _modes(declared, input_precision)
    arch = 89 if declared["dtype"] == FP8 else 80

    def run(a: Any, b: Any, *scales: Any, out: Any) -> None:
        _require(arch)
        from gemmbench.backends.triton.portable import launch_dense

        launch_dense(a, b, scales, out, _tile(name, out), **modes)

    return _triton(name, run, **{"b_layout": "column", **declared})


def _tma(name: str, input_precision: str | None = None, **declared: Any) -> Kernel:
    modes = _modes(declared, input_precision)

    def run(a: Any, b: Any, *scales: Any, out: Any) -> None:
        _require(90, tma=True)
        from gemmbench.backends.triton.tma import launch_persistent

        launch_persistent(a, b, scales, out, _tile(name, out), **modes)

    row = 16 // FORMATS[declared["dtype"]].size  # TMA moves rows of 16 bytes
    return _triton(name, run, b_layout="column", align=(1, row, row), contiguous=True, **declared)


def _pack(a: Any, codes: Any, scales: Any, zeros: Any) -> tuple[Any, ...]:
    _require(80)
    from gemmbench.backends.triton.portable import pack_int4

    return a, pack_int4(codes, len(codes) // len(scales)), scales, zeros


def _int4(*arguments: Any, out: Any) -> None:
    from gemmbench.backends.triton.portable import launch_int4

    launch_int4(*arguments, out=out, tile=_tile("triton-int4", out))


_FP8_FORMS: dict[str, dict[str, Any]] = {
    f"fp8-{scaling}{'-fast' * fast}": {"dtype": FP8, "scaling": scaling, "fast_accumulation": fast}
    for scaling in ("tensor", "row")
    for fast in (False, True)
}

KERNELS = [
    _portable("triton-ieee", "ieee", dtype="float32", b_layout="row"),
    _portable("triton-tf32", "tf32", dtype="float32", precision="tf32"),
    _portable("triton-tf32x3", "tf32x3", dtype="float32", precision="tf32x3"),
    _portable("triton-bf16", dtype="bfloat16"),
    _portable("triton-fp16", dtype="float16"),
    *(_portable(f"triton-{form}", **declared) for form, declared in _FP8_FORMS.items()),
    _triton(
        "triton-int4",
        _int4,
        **{"dtype": "bfloat16", "weights": "int4", "b_layout": "column", "contiguous": True},
        prepare=_pack,
    ),
    _tma("triton-tma-tf32", "tf32", dtype="float32", precision="tf32"),
    _tma("triton-tma-bf16", dtype="bfloat16"),
    _tma("triton-tma-fp16", dtype="float16"),
    *(_tma(f"triton-tma-{form}", **declared) for form, declared in _FP8_FORMS.items()),
    # A known case: it claims float32, and leaves tl.dot at its default.
    _portable("known-triton-default-dot", dtype="float32", shapes="1024x1024x1024").declaring(
        expected_wrong=("1024x1024x1024",)
    ),
]
