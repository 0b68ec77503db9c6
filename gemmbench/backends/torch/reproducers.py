"""torch's kernels as plain Python."""

from gemmbench.backends.backend import Reproducer, WriteReproducer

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


def matmul(*, tf32: bool) -> WriteReproducer:
    return lambda tile, build: Reproducer(_SWITCHES.format(tf32=tf32) + _MATMUL)


def convolution(*, tf32: bool) -> WriteReproducer:
    return lambda tile, build: Reproducer(_SWITCHES.format(tf32=tf32) + _CONVOLUTION)


def scaled_mm(*, fast: bool) -> WriteReproducer:
    return lambda tile, build: Reproducer(_SCALED_MM.format(fast=fast))


def int4() -> WriteReproducer:
    return lambda tile, build: Reproducer(_INT4)
