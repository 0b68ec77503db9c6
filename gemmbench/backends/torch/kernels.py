"""torch's kernels, and the code of its matmul, its 1×1 convolution, its FP8 and its INT4."""

import functools
import importlib.metadata
import re
from typing import Any

from gemmbench.backends import tiles
from gemmbench.backends.backend import Backend, BuiltIn, WriteReproducer
from gemmbench.backends.cuda.library import current_target
from gemmbench.backends.torch import layers, quantised, reproducers
from gemmbench.backends.torch.flags import applied, precision_settings
from gemmbench.kernels.kernel import Function, kernel
from gemmbench.model.measurement import Tile
from gemmbench.support.errors import Unsupported


def matmul(*, tf32: bool) -> Function:
    def run(a: Any, b: Any, *, out: Any) -> None:
        import torch

        with applied(precision_settings(tf32=tf32)):
            torch.mm(a, b, out=out)

    return run


def scaled_mm(*, fast: bool) -> Function:
    """A is E4M3 or E5M2, and B is E4M3."""

    def run(a: Any, b: Any, scale_a: Any, scale_b: Any) -> Any:
        import torch

        if current_target().arch < (90 if scale_a.dim() else 89):
            raise Unsupported(f"sm{current_target().arch} has no FP8 matmul with these scales")
        # Row scales came with the signature that requires scales.
        if scale_a.dim() and "Tensor? scale_a" in str(torch.ops.aten._scaled_mm.default._schema):
            raise Unsupported("this torch is too old: _scaled_mm has no row scales")
        result = torch._scaled_mm(
            a, b, scale_a=scale_a, scale_b=scale_b, out_dtype=torch.bfloat16, use_fast_accum=fast
        )
        return result[0] if isinstance(result, tuple) else result

    return run


def _convolution(*, tf32: bool) -> Function:
    def run(a: Any, b: Any) -> Any:
        import torch

        # Rows are pixels and K is channels, stored last, so nothing is copied.
        image, filters = a[None, :, None].permute(0, 3, 1, 2), b.t()[:, :, None, None]
        with applied(precision_settings(tf32=tf32)):
            return torch.nn.functional.conv2d(image, filters)[0, :, :, 0].t()

    return run


def _pack_int4(a: Any, codes: Any, scales: Any, zeros: Any) -> tuple[Any, ...]:
    import torch

    if current_target().arch < 80:
        raise Unsupported(f"needs sm80 or later, and this is sm{current_target().arch}")
    raised, inner_k_tiles = (codes.t() + 8).to(torch.uint8).contiguous(), 8
    try:
        pairs = raised[:, ::2] << 4 | raised[:, 1::2]
        packed = torch._convert_weight_to_int4pack(pairs, inner_k_tiles)
    except RuntimeError:  # an older packer takes one code in each int32
        packed = torch._convert_weight_to_int4pack(raised.int(), inner_k_tiles)
    return a, packed, len(codes) // len(scales), torch.stack([scales, zeros], dim=2)


def _int4(a: Any, packed: Any, group: int, scales_and_zeros: Any) -> Any:
    import torch

    return torch._weight_int4pack_mm(a, packed, group, scales_and_zeros)


@functools.cache
def _require_inductor() -> None:
    import torch._inductor.config

    test_configs = getattr(torch._inductor.config, "test_configs", None)
    if not hasattr(test_configs, "autotune_choice_desc_regex") or not hasattr(
        torch._inductor.config.triton, "num_decompose_k_splits"
    ):
        raise Unsupported("this torch is too old: Inductor cannot be held to one tile")
    if not torch._inductor.utils.is_big_gpu():
        raise Unsupported("Inductor uses no template on a GPU with so few multiprocessors")
    try:
        import triton
    except ImportError:
        raise Unsupported("needs Triton: install triton") from None
    requirements = "\n".join(importlib.metadata.requires("torch") or ())
    pin = re.search(r"triton ?\(?[=~]=(\d+\.\d+\.)", requirements)
    if pin and not triton.__version__.startswith(pin[1]):
        raise Unsupported(f"Inductor needs Triton {pin[1]}x, and this is {triton.__version__}")


def _compiled(a: Any, b: Any) -> Any:
    _require_inductor()
    from gemmbench.backends.torch.inductor import compiled_product

    tile = tiles.choose("torch-compile", current_target().arch, len(a), b.shape[1])
    try:
        return compiled_product(a, b, tile)
    except RuntimeError as error:
        if "NoValidChoicesError" in str(error):  # Dynamo keeps only its name
            raise Unsupported("this Inductor's template does not offer the table's tile") from None
        raise


def _reported_inputs(m: int, n: int, k: int, device: str) -> tuple[Any, Any]:
    """The matrices on which GPU and CPU were seen to disagree."""
    import torch

    if (m, n, k) != (3, 3, 3):
        raise Unsupported("its inputs are 3x3x3")
    a = [[113.2017, 7.4502, 39.3118], [-99.4285, 13.2169, 85.9321], [194.0693, -4282.2979, 58.0138]]
    b = [[0.8673, -0.4966, 0.0337], [0.0377, -0.0019, -0.9993], [0.4963, 0.8680, 0.0171]]
    return torch.tensor(a, device=device), torch.tensor(b, device=device)


def _product(a: Any, b: Any) -> Any:
    return a @ b


def _torch(
    name: str,
    function: Function,
    reproducer: WriteReproducer,
    b_layout: str = "column",
    **declared: Any,
) -> BuiltIn:
    made = kernel(name=name, uses="torch", b_layout=b_layout, **declared)(function)
    return BuiltIn.of(made, reproducer=reproducer)


def _mm(name: str, *, tf32: bool = False, **declared: Any) -> BuiltIn:
    return _torch(name, matmul(tf32=tf32), reproducers.matmul(tf32=tf32), **declared)


def _conv(name: str, *, tf32: bool = False, **declared: Any) -> BuiltIn:
    return _torch(name, _convolution(tf32=tf32), reproducers.convolution(tf32=tf32), **declared)


def _fp8(
    name: str, *, dtype: str = "float8_e4m3fn", fast: bool = False, **declared: Any
) -> BuiltIn:
    return _torch(
        name,
        scaled_mm(fast=fast),
        reproducers.scaled_mm(fast=fast),
        dtype=dtype,
        fast_accumulation=fast,
        align=(1, 16, 16),
        contiguous=True,
        devices="cuda",
        **declared,
    )


def _microscaled(dtype: str, function: Function, reproducer: WriteReproducer) -> BuiltIn:
    return _torch(
        f"torch-{dtype}",
        function,
        reproducer,
        dtype=dtype,
        prepare=quantised.pack_microscaled,
        align=(1, 16, 32),
        contiguous=True,
        devices="cuda",
    )


def _layer(name: str, function: Function, **declared: Any) -> BuiltIn:
    return _torch(name, function, reproducers.LAYERS[function], dtype="bfloat16", **declared)


def _inductor(name: str) -> BuiltIn:
    def tile(m: int, n: int, k: int, warps: int, stages: int) -> Tile:
        return {"block_m": m, "block_n": n, "block_k": k, "num_warps": warps, "num_stages": stages}

    # Each must be among those that Inductor itself would try.
    tried = {
        "decode": [tile(64, 32, 128, 4, 5), tile(64, 64, 128, 4, 5)],
        "small": [tile(64, 128, 128, 4, 4), tile(64, 64, 128, 4, 5)],
        "large": [tile(128, 128, 64, 4, 3), tile(128, 128, 64, 8, 5)],
    }
    # Each shape and layout is a compilation, so it takes few enough to be probed in good time.
    made = _torch(
        name,
        _compiled,
        reproducers.inductor,
        dtype="bfloat16",
        align=(1, 8, 8),
        contiguous=True,
        devices="cuda",
    )
    return BuiltIn.of(made, compiles_when_called=True, candidates=tried)


def _known(name: str, *, tf32: bool, expected_wrong: tuple[str, ...] = ()) -> BuiltIn:
    made = kernel(
        name=name,
        uses="torch",
        inputs=_reported_inputs,
        reference=_product,
        shapes="3x3x3",
        devices="cuda",
    )(matmul(tf32=tf32))
    return BuiltIn.of(made.declaring(expected_wrong=expected_wrong))


def _known_unfused(name: str, shape: str) -> BuiltIn:
    """It claims one rounding, which addmm keeps to on aligned shapes."""
    made = kernel(
        "bfloat16",
        name=name,
        uses="torch",
        b_layout="column",
        bias=True,
        shapes=shape,
        devices="cuda",
    )(layers.with_bias)
    return BuiltIn.of(made.declaring(expected_wrong=(shape,)))


KERNELS = [
    _mm("torch-fp32", b_layout="row"),
    _mm("torch-tf32", tf32=True, precision="tf32", devices="cuda"),
    _conv("torch-conv-fp32"),
    _conv("torch-conv-tf32", tf32=True, precision="tf32", devices="cuda"),
    _mm("torch-bf16", dtype="bfloat16"),
    _mm("torch-fp16", dtype="float16"),
    _mm("torch-fp64", dtype="float64"),
    _fp8("torch-fp8-tensor", scaling="tensor"),
    _fp8("torch-fp8-tensor-fast", scaling="tensor", fast=True),
    _fp8("torch-fp8-row", scaling="row"),
    _fp8("torch-fp8-row-fast", scaling="row", fast=True),
    # A gradient times a weight, as in a backward pass.
    _fp8("torch-fp8-e5m2", dtype="float8_e5m2", b_dtype="float8_e4m3fn", scaling="tensor"),
    _torch(
        "torch-int4",
        _int4,
        reproducers.int4(),
        dtype="bfloat16",
        weights="int4",
        prepare=_pack_int4,
        align=(1, 8, 1),
        contiguous=True,
        devices="cuda",
    ),
    _torch(
        "torch-int8",
        quantised.int8,
        reproducers.INT8,
        dtype="int8",
        align=(1, 8, 8),
        contiguous=True,
    ),
    _torch(
        "torch-fp8-block",
        quantised.block_scaled,
        reproducers.BLOCK_SCALED,
        dtype="float8_e4m3fn",
        scaling="block",
        prepare=quantised.lay_out_block_scales,
        align=quantised.BLOCK_SCALED_ALIGN,
        contiguous=True,
        devices="cuda",
    ),
    _microscaled("mxfp8", quantised.mx, reproducers.MX),
    _microscaled("mxfp4", quantised.mx, reproducers.MX),
    _microscaled("nvfp4", quantised.nvfp4, reproducers.NVFP4),
    # On unaligned shapes, cuBLAS may round before it adds the bias, as a known case below shows.
    _layer("torch-bias", layers.with_bias, bias=True, align=(1, 8, 8), contiguous=True),
    _layer(
        "torch-bias-gelu",
        layers.with_bias_and_gelu,
        bias=True,
        activation="gelu_tanh",
        align=(1, 8, 8),
        contiguous=True,
        devices="cuda",
    ),
    _layer(
        "torch-bias-gelu-erf",
        layers.with_bias_and_gelu,
        bias=True,
        activation="gelu",
        fused=False,
        devices="cpu",
    ),
    _layer("torch-batched", layers.batched, op="batched"),
    _layer("torch-grouped", layers.grouped, op="grouped", align=(1, 8, 8), contiguous=True),
    _layer(
        "torch-weight-gradient",
        layers.added_to_float32,
        out_dtype="float32",
        a_layout="column",
        b_layout="row",
        accumulate=True,
        devices="cuda",
    ),
    _inductor("torch-compile"),
    # A known case: both claim float32, and the first leaves TF32 on.
    _known("known-torch-tf32-on", tf32=True, expected_wrong=("3x3x3",)),
    _known("known-torch-tf32-off", tf32=False),
    _known_unfused("known-torch-bias-unfused", "256x1x1024"),
]
BACKEND = Backend(KERNELS, place=1)
