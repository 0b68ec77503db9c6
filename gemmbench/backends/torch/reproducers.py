"""torch's kernels as plain Python."""

from pathlib import Path

from gemmbench.backends.backend import Reproducer, WriteReproducer
from gemmbench.backends.torch import layers
from gemmbench.kernels.kernel import Function
from gemmbench.model.measurement import Tile
from gemmbench.stacks.builds import Build

_SWITCHES = """torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = {tf32}
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False

"""
_MATMUL = """
def bind(a, b, out):
    return lambda: torch.mm(a, b, out=out)
"""
_CONVOLUTION = """
def bind(a, b, out):
    image, filters = a[None, :, None].permute(0, 3, 1, 2), b.t()[:, :, None, None]
    return lambda: torch.nn.functional.conv2d(image, filters)[0, :, :, 0].t()
"""
_SCALED_MM = """
def bind(a, b, scale_a, scale_b, out):
    def run():
        result = torch._scaled_mm(
            a, b, scale_a=scale_a, scale_b=scale_b, out_dtype=out.dtype, use_fast_accum={fast}
        )
        return result[0] if isinstance(result, tuple) else result

    return run
"""
# The script packs the weights itself, since each release of torch may lay them out anew.
_INT4 = """
def bind(a, codes, scales, zeros, out):
    raised = (codes.t() + 8).to(torch.uint8).contiguous()
    try:
        packed = torch._convert_weight_to_int4pack(raised[:, ::2] << 4 | raised[:, 1::2], 8)
    except RuntimeError:  # an older packer takes one code in each int32
        packed = torch._convert_weight_to_int4pack(raised.int(), 8)
    group, both = len(codes) // len(scales), torch.stack([scales, zeros], dim=2)
    return lambda: torch._weight_int4pack_mm(a, packed, group, both)
"""
_ONE_CALL = """
def bind({operands}, out):
    return lambda: {call}
"""
_SCALED = """from torch.nn.functional import ScalingType, SwizzleType, scaled_mm


def bind(a, b, scale_a, scale_b, *tensor_scales, out):
    {settings}
    return lambda: scaled_mm(a, b, scale_a, recipe_a, scale_b, recipe_b, swizzle, swizzle)
"""


def matmul(*, tf32: bool) -> WriteReproducer:
    return lambda tile, build: Reproducer(_SWITCHES.format(tf32=tf32) + _MATMUL)


def convolution(*, tf32: bool) -> WriteReproducer:
    return lambda tile, build: Reproducer(_SWITCHES.format(tf32=tf32) + _CONVOLUTION)


def scaled_mm(*, fast: bool) -> WriteReproducer:
    return lambda tile, build: Reproducer(_SCALED_MM.format(fast=fast))


def int4() -> WriteReproducer:
    return lambda tile, build: Reproducer(_INT4)


def inductor(tile: Tile, build: Build | None) -> Reproducer:
    source = Path(__file__).with_name("inductor.py").read_text(encoding="utf-8")
    source = source.replace("from gemmbench.model.measurement import Tile", "Tile = dict")
    code = _ONE_CALL.format(operands="a, b", call=f"compiled_product(a, b, {tile!r})")
    return Reproducer(f"from inductor import compiled_product\n\n{code}", {"inductor.py": source})


def _one_call(operands: str, call: str) -> WriteReproducer:
    code = _SWITCHES.format(tf32=False) + _ONE_CALL.format(operands=operands, call=call)
    return lambda tile, build: Reproducer(code)


def _scaled(*settings: str) -> WriteReproducer:
    code = _SCALED.format(settings="\n    ".join(settings))
    return lambda tile, build: Reproducer(code, packed=True)


INT8 = _one_call("a, b", "torch._int_mm(a, b, out=out)")
BLOCK_SCALED = _scaled(
    "recipe_a, recipe_b, swizzle = ScalingType.BlockWise1x128, ScalingType.BlockWise128x128, None"
)
MX = _scaled(
    "recipe_a = recipe_b = ScalingType.BlockWise1x32", "swizzle = SwizzleType.SWIZZLE_32_4_4"
)
NVFP4 = _scaled(
    "scale_a, scale_b = [scale_a, tensor_scales[0]], [scale_b, tensor_scales[1]]",
    "recipe_a = recipe_b = [ScalingType.BlockWise1x16, ScalingType.TensorWise]",
    "swizzle = [SwizzleType.SWIZZLE_32_4_4, SwizzleType.NO_SWIZZLE]",
)
LAYERS: dict[Function, WriteReproducer] = {
    layers.with_bias: _one_call("a, b, bias", "torch.addmm(bias, a, b, out=out)"),
    layers.with_bias_and_gelu: _one_call(
        "a, b, bias", "torch._addmm_activation(bias, a, b, use_gelu=True, out=out)"
    ),
    layers.batched: _one_call("a, b", "torch.bmm(a, b, out=out)"),
    layers.grouped: _one_call("a, b, offsets", "torch._grouped_mm(a, b, offs=offsets)"),
    layers.added_to_float32: _one_call(
        "a, b", "torch.addmm(out, a, b, out_dtype=torch.float32, out=out)"
    ),
}
