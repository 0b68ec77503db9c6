"""Triton kernels. Triton itself is imported only when one is called."""

import functools
import importlib.util
import inspect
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
        from gemmbench.backends.triton.split import launch_split
        from gemmbench.backends.triton.tma import launch_persistent

        (m, n), k = out.shape, len(b)
        tile = tiles.choose(name, current_target().arch, m, n, k)
        launch = launch_split if "split_k" in tile else launch_persistent
        launch(a, b, scales, out, tile, **modes)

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


def _fused(name: str, dtype: str, epilogue: str = "", **declared: Any) -> BuiltIn:
    def run(*operands: Any, out: Any) -> None:
        _require(90, tma=True)
        from gemmbench.backends.triton.fused import launch_fused

        tile = tiles.choose(name, current_target().arch, *out.shape[-2:])
        launch_fused(*operands, out=out, tile=tile, epilogue=epilogue)

    reproducer = reproducers.launching("fused", epilogue=epilogue)
    return _with_tma(name, run, candidates.fused(dtype), reproducer, dtype, **declared)


def _grouped(a: Any, b: Any, offsets: Any, *, out: Any) -> None:
    _require(90, tma=True)
    from gemmbench.backends.triton.grouped import launch_grouped

    launch_grouped(a, b, offsets, out=out, tile=_tile("triton-grouped", out))


def _transpose_scale_a(a: Any, b: Any, scale_a: Any, scale_b: Any) -> tuple[Any, ...]:
    return a, b, scale_a.t().contiguous(), scale_b


def _block_scaled(*arguments: Any, out: Any) -> None:
    _require(90, tma=True)
    from gemmbench.backends.triton.block_scaled import launch_block_scaled

    launch_block_scaled(*arguments, out=out, tile=_tile("triton-fp8-block", out))


def _with_tma(
    name: str,
    function: Function,
    tried: Candidates,
    reproducer: WriteReproducer,
    dtype: str,
    **declared: Any,
) -> BuiltIn:
    """TMA moves rows of 16 bytes: of the operands along K, and of the bfloat16 output along N."""
    align = (1, elements_in(16, "bfloat16"), elements_in(16, dtype))
    return _triton(
        name, function, tried, reproducer, dtype=dtype, align=align, contiguous=True, **declared
    )


def _pack_uint4(*operands: Any) -> tuple[Any, ...]:
    _require(80)
    from gemmbench.backends.triton.uint4 import pack_uint4

    return pack_uint4(*operands)


def _uint4(*arguments: Any, out: Any) -> None:
    from gemmbench.backends.triton.uint4 import launch_uint4

    launch_uint4(*arguments, out=out, tile=_tile("triton-uint4", out))


def _require_dot_scaled(dtype: str) -> None:
    _require(80 if dtype == "mxfp4" else _FP8_ARCH)
    import triton.language
    from triton._C.libtriton import ir

    # Neither can be asked, and trying can abort the process. These two names came with them.
    dot_scaled = getattr(triton.language, "dot_scaled", None)
    if dot_scaled is None or "fast_math" not in inspect.signature(dot_scaled).parameters:
        raise Unsupported("this Triton is too old: tl.dot_scaled cannot scale both operands")
    is_native = current_target().arch // 10 == 10
    if dtype == "nvfp4" and not (is_native or hasattr(ir, "deduce_scale_factor")):
        raise Unsupported("this Triton is too old: its NVFP4 needs Blackwell's sm100")


def _microscaled(name: str, dtype: str, **declared: Any) -> BuiltIn:
    def pack(*operands: Any) -> tuple[Any, ...]:
        _require_dot_scaled(dtype)
        from gemmbench.backends.triton.microscaled import pack_microscaled

        return pack_microscaled(*operands)

    def run(*arguments: Any, out: Any) -> None:
        from gemmbench.backends.triton.microscaled import launch_microscaled

        launch_microscaled(*arguments, out=out, tile=_tile(name, out))

    tried, reproducer = candidates.MICROSCALED, reproducers.launching("microscaled")
    return _triton(
        name, run, tried, reproducer, dtype=dtype, prepare=pack, contiguous=True, **declared
    )


def _known(name: str, shape: str) -> BuiltIn:
    """It claims float32, and leaves tl.dot at its default."""
    made = _portable(name, "float32", _modes(), tried={}, shapes=shape)
    return BuiltIn.of(made.declaring(expected_wrong=(shape,)))


def _least_scale_inputs(m: int, n: int, k: int, device: str) -> tuple[Any, ...]:
    """A's scales are byte 0, which is 2⁻¹²⁷. Its codes are 4 or more, so its values are normal."""
    import torch

    a, b = (4 + torch.randn(size, device=device).abs() for size in ((m, k), (k, n)))
    scale_a = torch.zeros(m, k // 32, dtype=torch.uint8, device=device)
    scale_b = scale_a.new_full((k // 32, n), 127 + 120)
    return a.to(torch.float8_e4m3fn), b.to(torch.float8_e4m3fn), scale_a, scale_b


def _mx_product(a: Any, b: Any, scale_a: Any, scale_b: Any) -> Any:
    of_a, of_b = (2 ** (scales.double() - 127) for scales in (scale_a, scale_b))
    return (a * of_a.repeat_interleave(32, 1)) @ (b * of_b.repeat_interleave(32, 0))


def _known_least_scale(name: str, shape: str) -> BuiltIn:
    made = _microscaled(
        name, "mxfp8", inputs=_least_scale_inputs, reference=_mx_product, shapes=shape
    )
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
        "triton-tma-tf32",
        "float32",
        _modes("tf32"),
        candidates.persistent("float32"),
        precision="tf32",
    ),
    _tma("triton-tma-bf16", "bfloat16", _modes(), candidates.persistent("bfloat16")),
    _tma("triton-tma-fp16", "float16", _modes(), candidates.persistent("float16")),
    _tma_fp8("triton-tma-fp8-tensor", "tensor"),
    _tma_fp8("triton-tma-fp8-tensor-fast", "tensor", fast=True),
    _tma_fp8("triton-tma-fp8-row", "row"),
    _tma_fp8("triton-tma-fp8-row-fast", "row", fast=True),
    _fused("triton-int8", "int8", "scales", scaling="row"),
    _with_tma(
        "triton-fp8-block",
        _block_scaled,
        candidates.BLOCK_SCALED,
        reproducers.launching("block_scaled"),
        _FP8,
        scaling="block",
        prepare=_transpose_scale_a,
    ),
    _triton(
        "triton-uint4",
        _uint4,
        candidates.INT4,
        reproducers.launching("uint4"),
        dtype="bfloat16",
        weights="uint4",
        contiguous=True,
        prepare=_pack_uint4,
    ),
    # Most releases read the least scale as zero, which the known case below follows.
    _microscaled("triton-mxfp8", "mxfp8", special_values=False),
    _microscaled("triton-mxfp4", "mxfp4", special_values=False),
    _microscaled("triton-nvfp4", "nvfp4"),
    _fused("triton-bias-gelu", "bfloat16", "bias-gelu", bias=True, activation="gelu_tanh"),
    _fused("triton-batched", "bfloat16", op="batched"),
    _with_tma(
        "triton-grouped",
        _grouped,
        candidates.GROUPED,
        reproducers.launching("grouped"),
        "bfloat16",
        op="grouped",
    ),
    _known("known-triton-default-dot", "1024x1024x1024"),
    _known_least_scale("known-triton-least-scale", "128x128x128"),
]
BACKEND = Backend(KERNELS, place=3)
