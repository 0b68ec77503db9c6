"""CUTLASS kernels. Each is a .cu file, some defines, and a tile from the table."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from gemmbench.backends import tiles
from gemmbench.backends.backend import Backend, BuiltIn, Candidates, elements_in
from gemmbench.backends.cuda.library import RUN_TIME_SETTINGS, current_target, launcher
from gemmbench.backends.cutlass import candidates, features, packing, python_interface, reproducers
from gemmbench.kernels.kernel import Function, kernel
from gemmbench.model.measurement import Tile
from gemmbench.stacks.builds import Build, Target
from gemmbench.stacks.cutlass import header_text
from gemmbench.support.errors import Unsupported

Defines = dict[str, object]
_FP8 = "float8_e4m3fn"
_CPP_TYPES = {
    "float32": "float",
    "bfloat16": "cutlass::bfloat16_t",
    "float16": "cutlass::half_t",
    _FP8: "cutlass::float_e4m3_t",
}
_SCALINGS = {"tensor": 1, "row": 2}  # SCALING in sm90_dense.cu, where 0 is none
_GROUP = 128  # INT4 weights that share a scale
_VECTOR_BYTES = 16  # TMA and vector loads need each row to be a multiple of this
_BUILDER = "gemm/collective/builders/sm90_gmma_builder.inl"
_MIXED_MAINLOOP = "gemm/collective/sm90_mma_tma_gmma_rs_warpspecialized_mixed_input.hpp"


def _cutlass(
    name: str,
    source: str,
    defines: Defines,
    tried: Candidates,
    *,
    sm90_only: bool = False,
    ask_headers: Callable[[Path], Defines] | None = None,
    b_layout: str = "column",
    **declared: Any,
) -> BuiltIn:
    """`ask_headers` gives the defines that depend on the release, or raises Unsupported."""

    def build(target: Target, tile: Tile) -> Build:
        if sm90_only and target.arch != 90:
            raise Unsupported(f"needs an sm90 GPU, and this is sm{target.arch}")
        if target.arch < 80:
            raise Unsupported(f"needs sm80 or later, and this is sm{target.arch}")
        if target.cutlass is None:
            raise Unsupported("needs CUTLASS: install nvidia-cutlass, or set CUTLASS_DIR")
        values = defines | (ask_headers(target.cutlass) if ask_headers else {})
        values |= {key.upper(): tile[key] for key in tile if key not in RUN_TIME_SETTINGS}
        flags = [f"-D{key}={int(v) if type(v) is bool else v}" for key, v in sorted(values.items())]
        # Each build keeps its own copy of CUTLASS's static state.
        flags.append("-Xcompiler=-fvisibility=hidden")
        return Build(Path(__file__).with_name(source), target, tuple(flags))

    def run(*arguments: Any, out: Any) -> None:
        launch(*arguments, out=out, group=_GROUP)

    launch = launcher(name, build)
    declared |= {"uses": "cutlass", "devices": "cuda", "contiguous": True, "b_layout": b_layout}
    made = kernel(name=name, **declared)(run)
    reproducer = reproducers.compiled(group=_GROUP)
    slowness = partial(_slowness, source)
    return BuiltIn.of(made, build=build, candidates=tried, reproducer=reproducer, slowness=slowness)


def _slowness(source: str, tile: Tile) -> int:
    """An sm80 build takes seconds. A plain Hopper one takes a minute, and the others up to two."""
    if source.startswith("sm80"):
        return 0
    odd_width = tile["tile_n"] > 64 and tile["tile_n"] % 64
    return 1 if source == "sm90_dense.cu" and not odd_width else 2


def _ask_for_mixed_input(root: Path, *, reordered: bool, lookup: bool) -> Defines:
    # What the headers can do decides, since commits between releases have no version to go by.
    mainloop = header_text(root, _MIXED_MAINLOOP)
    for wanted, word, feature in (
        (True, "group_size", "group scales"),
        (reordered, "get_gmem_layout", "reordered weights"),
        (lookup, "UseScaleLookupTable", "lookup tables"),
    ):
        if wanted and word not in mainloop:
            raise Unsupported(f"this CUTLASS is too old: its mixed-input GEMM has no {feature}")
    return {"OWN_MIXED_SCHEDULES": "CooperativeMixedInput" in header_text(root, _BUILDER)}


def _sm80(name: str, dtype: str, **declared: Any) -> BuiltIn:
    defines: Defines = {"ELEMENT": _CPP_TYPES[dtype], "SIMT": False}
    row = elements_in(_VECTOR_BYTES, dtype)
    declared |= {"dtype": dtype, "align": (1, row, row)}
    return _cutlass(name, "sm80.cu", defines, candidates.sm80(dtype), **declared)


def _sm90(name: str, dtype: str, **declared: Any) -> BuiltIn:
    defines: Defines = {
        "ELEMENT": _CPP_TYPES[dtype],
        "OUTPUT": _CPP_TYPES[dtype],
        "SCALING": 0,
        "FAST_ACCUMULATION": False,
    }
    row = elements_in(_VECTOR_BYTES, dtype)
    declared |= {"dtype": dtype, "align": (1, row, row)}
    declared |= {"sm90_only": True, "ask_headers": features.ask_for_splits}
    return _cutlass(name, "sm90_dense.cu", defines, candidates.sm90(dtype), **declared)


def _sm90_fp8(name: str, scaling: str, *, fast: bool = False) -> BuiltIn:
    defines: Defines = {
        "ELEMENT": _CPP_TYPES[_FP8],
        "OUTPUT": _CPP_TYPES["bfloat16"],
        "SCALING": _SCALINGS[scaling],
        "FAST_ACCUMULATION": fast,
    }
    return _cutlass(
        name,
        "sm90_dense.cu",
        defines,
        candidates.sm90(_FP8) if fast else candidates.SM90_PROMOTING,
        sm90_only=True,
        ask_headers=features.ask_for_broadcasts if scaling == "row" else features.ask_for_splits,
        dtype=_FP8,
        scaling=scaling,
        fast_accumulation=fast,
        align=(1, 16, 16),
    )


def _sm90_int4(
    name: str,
    pack: Function,
    *,
    dtype: str = "bfloat16",
    scale_dtype: str | None = None,
    zeros: bool = True,
    reordered: bool = False,
    lookup: bool = False,
    tuned: bool = True,
    **declared: Any,
) -> BuiltIn:
    defines: Defines = {
        "ELEMENT": _CPP_TYPES[dtype],
        "SCALE": _CPP_TYPES[scale_dtype or dtype],
        "ZEROS": zeros,
        "REORDERED": reordered,
        "LOOKUP": lookup,
    }
    return _cutlass(
        name,
        "sm90_int4.cu",
        defines,
        candidates.sm90_int4(dtype) if tuned else {},
        sm90_only=True,
        ask_headers=partial(_ask_for_mixed_input, reordered=reordered, lookup=lookup),
        dtype=dtype,
        weights="int4",
        scale_dtype=scale_dtype,
        zeros=zeros,
        group=_GROUP,
        align=(1, 16, 1),
        prepare=pack,
        **declared,
    )


def _pack_block_scales(a: Any, b: Any, scale_a: Any, scale_b: Any) -> tuple[Any, ...]:
    tile = tiles.choose("cutlass-fp8-block", current_target().arch, len(a), b.shape[1], len(b))
    rows = tile["tile_n" if tile.get("swap") else "tile_m"]
    return packing.pack_block_scales(a, b, scale_a, scale_b, rows)


_sm90_fp8_int4 = partial(_sm90_int4, dtype=_FP8, zeros=False, fast_accumulation=True)

KERNELS = [
    _cutlass(
        "cutlass-simt",
        "sm80.cu",
        {"ELEMENT": "float", "SIMT": True},
        candidates.SIMT,
        b_layout="row",
    ),
    _sm80("cutlass-sm80-tf32", "float32", precision="tf32"),
    _sm80("cutlass-sm80-bf16", "bfloat16"),
    _sm90("cutlass-tf32", "float32", precision="tf32"),
    _sm90("cutlass-bf16", "bfloat16"),
    _sm90("cutlass-fp16", "float16"),
    _sm90_fp8("cutlass-fp8-tensor", "tensor"),
    _sm90_fp8("cutlass-fp8-tensor-fast", "tensor", fast=True),
    _sm90_fp8("cutlass-fp8-row", "row"),
    _sm90_fp8("cutlass-fp8-row-fast", "row", fast=True),
    _sm90_int4("cutlass-int4", packing.pack_plain),
    # It keeps the tile with which CUTLASS's mixed-input fault is known to show.
    _sm90_int4("cutlass-int4-f32scales", packing.pack_plain, scale_dtype="float32", tuned=False),
    _sm90_int4("cutlass-int4-reordered", packing.pack_reordered, reordered=True),
    _sm90_fp8_int4("cutlass-fp8-int4", packing.pack_plain),
    _sm90_fp8_int4("cutlass-fp8-int4-lookup", packing.pack_lookup, lookup=True),
    _cutlass(
        "cutlass-int8",
        "sm90_fused.cu",
        {"W8A8": True},
        candidates.sm90_fused("int8"),
        sm90_only=True,
        ask_headers=features.ask_for_broadcasts,
        dtype="int8",
        scaling="row",
        align=(1, 8, 16),
    ),
    _cutlass(
        "cutlass-fp8-block",
        "sm90_fp8_block.cu",
        {},
        candidates.SM90_BLOCK_SCALED,
        sm90_only=True,
        ask_headers=features.ask_for_block_scales,
        dtype=_FP8,
        scaling="block",
        align=(1, 8, 128),  # many releases refuse a K that ends inside a block
        prepare=_pack_block_scales,
    ),
    _cutlass(
        "cutlass-bias-gelu",
        "sm90_fused.cu",
        {"W8A8": False},
        candidates.sm90_fused("bfloat16"),
        sm90_only=True,
        ask_headers=features.ask_for_broadcasts,
        dtype="bfloat16",
        bias=True,
        activation="gelu_tanh",
        align=(1, 8, 8),
    ),
    _cutlass(
        "cutlass-grouped",
        "sm90_grouped.cu",
        {},
        candidates.SM90_GROUPED,
        sm90_only=True,
        ask_headers=features.ask_for_groups,
        dtype="bfloat16",
        op="grouped",
        align=(1, 8, 8),
    ),
    BuiltIn.of(
        _cutlass(
            "cutlass-sm80-int4",
            "sm80_int4.cu",
            {},
            candidates.SM80_INT4,
            dtype="bfloat16",
            weights="int4",
            group=_GROUP,
            align=(1, 64, 1),
            prepare=packing.pack_fragments,
        ),
        for_decoding=True,
    ),
    *python_interface.KERNELS,
]
BACKEND = Backend(KERNELS, place=4)
