"""CUTLASS kernels. Each is a .cu file, some defines, and a tile from the table."""

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmbench.backends.cuda.library import RUN_TIME_SETTINGS, launcher
from gemmbench.backends.cutlass.packing import (
    pack_fragments,
    pack_lookup,
    pack_plain,
    pack_reordered,
)
from gemmbench.formats.numbers import FORMATS, FP8
from gemmbench.kernels.kernel import Kernel, kernel
from gemmbench.model.measurement import Tile
from gemmbench.model.spec import Spec
from gemmbench.stacks.builds import Build, Target
from gemmbench.stacks.cutlass import header_text
from gemmbench.support.errors import Unsupported

Defines = dict[str, object]
_TYPES = {"bfloat16": "bfloat16_t", "float16": "half_t", FP8: "float_e4m3_t", "float32": "float"}
_BUILDER = "gemm/collective/builders/sm90_gmma_builder.inl"
_MIXED_MAINLOOP = "gemm/collective/sm90_mma_tma_gmma_rs_warpspecialized_mixed_input.hpp"


def _cpp_type(dtype: str) -> str:
    return "float" if dtype == "float32" else f"cutlass::{_TYPES[dtype]}"


def _cutlass(
    name: str, source: str, defines: Callable[[Spec, Path], Defines], **declared: Any
) -> Kernel:
    def build(target: Target, tile: Tile) -> Build:
        if source.startswith("sm90") and target.arch != 90:
            raise Unsupported(f"needs an sm90 GPU, and this is sm{target.arch}")
        if target.arch < 80:
            raise Unsupported(f"needs sm80 or later, and this is sm{target.arch}")
        if target.cutlass is None:
            raise Unsupported("needs CUTLASS: install nvidia-cutlass, or set CUTLASS_DIR")
        values = defines(made.spec, target.cutlass)
        values |= {key.upper(): tile[key] for key in tile if key not in RUN_TIME_SETTINGS}
        flags = [f"-D{key}={int(v) if type(v) is bool else v}" for key, v in sorted(values.items())]
        # Each build keeps its own copy of CUTLASS's static state.
        flags.append("-Xcompiler=-fvisibility=hidden")
        return Build(Path(__file__).with_name(source), target, tuple(flags))

    def run(*arguments: Any, out: Any) -> None:
        launch(*arguments, out=out, group=made.spec.group)

    launch = launcher(name, build)
    declared = {"b_layout": "column", **declared}
    made = kernel(name=name, uses="cutlass", devices="cuda", contiguous=True, **declared)(run)
    return replace(made, build=build)


def _vectors(dtype: str, out_dtype: str) -> tuple[int, int, int]:
    """Rows of 16 bytes, which TMA and vector loads need."""
    return 1, 16 // FORMATS[out_dtype].size, 16 // FORMATS[dtype].size


def _sm80_defines(spec: Spec, root: Path) -> Defines:
    return {"ELEMENT": _cpp_type(spec.dtype), "SIMT": spec.precision == "float32"}


def _sm90_defines(spec: Spec, root: Path) -> Defines:
    if spec.scaling and "Sm90ScalarBroadcast" not in header_text(
        root, "epilogue/fusion/sm90_visitor_load_tma_warpspecialized.hpp"
    ):
        raise Unsupported("this CUTLASS is too old: it has no epilogue visitors")
    return {
        "ELEMENT": _cpp_type(spec.dtype),
        "OUTPUT": _cpp_type(spec.out_dtype),
        "SCALING": ("", "tensor", "row").index(spec.scaling),
        "FAST_ACCUMULATION": spec.fast_accumulation,
    }


def _int4_defines(spec: Spec, root: Path, *, reordered: bool, lookup: bool) -> Defines:
    # What the headers can do decides, since commits between releases have no version to go by.
    mainloop = header_text(root, _MIXED_MAINLOOP)
    for wanted, word, feature in (
        (True, "group_size", "group scales"),
        (reordered, "get_gmem_layout", "reordered weights"),
        (lookup, "UseScaleLookupTable", "lookup tables"),
    ):
        if wanted and word not in mainloop:
            raise Unsupported(f"this CUTLASS is too old: its mixed-input GEMM has no {feature}")
    return {
        "ELEMENT": _cpp_type(spec.dtype),
        "SCALE": _cpp_type(spec.scale_dtype),
        "ZEROS": spec.zeros,
        "REORDERED": reordered,
        "LOOKUP": lookup,
        "OWN_MIXED_SCHEDULES": "CooperativeMixedInput" in header_text(root, _BUILDER),
    }


def _sm80(name: str, dtype: str, **declared: Any) -> Kernel:
    declared = {"align": _vectors(dtype, dtype), **declared}
    return _cutlass(name, "sm80.cu", _sm80_defines, dtype=dtype, **declared)


def _sm90(name: str, dtype: str, **declared: Any) -> Kernel:
    align = (1, 16, 16) if dtype == FP8 else _vectors(dtype, dtype)
    return _cutlass(name, "sm90_dense.cu", _sm90_defines, dtype=dtype, align=align, **declared)


def _sm90_int4(name: str, pack: Callable[..., Any], **declared: Any) -> Kernel:
    reordered, lookup = pack.__name__ == "pack_reordered", pack.__name__ == "pack_lookup"
    defines = functools.partial(_int4_defines, reordered=reordered, lookup=lookup)
    declared = {"dtype": "bfloat16", "weights": "int4", "align": (1, 16, 1), **declared}
    return _cutlass(name, "sm90_int4.cu", defines, prepare=pack, **declared)


_FP8_INT4: dict[str, Any] = {"dtype": FP8, "zeros": False, "fast_accumulation": True}

KERNELS = [
    _sm80("cutlass-simt", "float32", b_layout="row", align=1),
    _sm80("cutlass-sm80-tf32", "float32", precision="tf32"),
    _sm80("cutlass-sm80-bf16", "bfloat16"),
    _sm90("cutlass-tf32", "float32", precision="tf32"),
    _sm90("cutlass-bf16", "bfloat16"),
    _sm90("cutlass-fp16", "float16"),
    _sm90("cutlass-fp8-tensor", FP8, scaling="tensor"),
    _sm90("cutlass-fp8-tensor-fast", FP8, scaling="tensor", fast_accumulation=True),
    _sm90("cutlass-fp8-row", FP8, scaling="row"),
    _sm90("cutlass-fp8-row-fast", FP8, scaling="row", fast_accumulation=True),
    _sm90_int4("cutlass-int4", pack_plain),
    _sm90_int4("cutlass-int4-f32scales", pack_plain, scale_dtype="float32"),
    _sm90_int4("cutlass-int4-reordered", pack_reordered),
    _sm90_int4("cutlass-fp8-int4", pack_plain, **_FP8_INT4),
    _sm90_int4("cutlass-fp8-int4-lookup", pack_lookup, **_FP8_INT4),
    _cutlass(
        "cutlass-sm80-int4",
        "sm80_int4.cu",
        lambda spec, root: {},
        dtype="bfloat16",
        weights="int4",
        align=(1, 64, 1),
        prepare=pack_fragments,
    ),
]
