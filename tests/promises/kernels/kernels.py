"""Users' kernels of every declaration that the first release had. An edit moves a fingerprint."""

import functools

import torch
from pinned_helper import dequantised

import gemmbench

BLOCK = 64


@gemmbench.kernel(dtype="float32")
def plain(a, b):
    return a @ b


@gemmbench.kernel(
    precision="tf32",
    out_dtype="bfloat16",
    b_layout="column",
    align=(1, 8, 64),
    contiguous=True,
    deterministic=False,
    special_values=False,
    devices="cpu",
    uses=("triton", "torch"),
    shapes="8x8x64",
)
def limited(a, b, out):
    out.copy_(sum(x @ y for x, y in zip(a.split(BLOCK, 1), b.split(BLOCK), strict=True)))


def scaled(a, b, scale_a, scale_b):
    return (a.float() @ b.float() * scale_a * scale_b).bfloat16()


gemmbench.kernel(torch.float8_e4m3fn, name="fp8")(scaled)
gemmbench.kernel("float8_e4m3fn", name="fp8_rows", scaling="row", fast_accumulation=True)(scaled)


def packed(a, codes, *factors):
    return a, codes + 8, *factors


def int4(a, codes, *factors, shift=0):
    return (a.float() @ dequantised(codes - shift, *factors)).bfloat16()


gemmbench.kernel("bfloat16", name="int4", weights="int4")(int4)
gemmbench.kernel(
    "bfloat16", name="int4_packed", weights="int4", group=32, scale_dtype="float32", prepare=packed
)(functools.partial(int4, shift=8))
gemmbench.kernel("float8_e4m3fn", name="fp8_int4", weights="int4", zeros=False, scaling="row")(int4)
# These three say nothing of a dense kernel, but were accepted.
gemmbench.kernel("float16", name="idle_options", zeros=False, group=32, scale_dtype="float32")(
    lambda a, b: a @ b
)


def with_bias(m, n, k, device):
    return tuple(torch.randn(size, device=device) for size in [(m, k), (k, n), (n,)])


@gemmbench.kernel(inputs=with_bias, reference=lambda a, b, bias: (a @ b + bias).relu())
def fused(a, b, bias):
    return torch.addmm(bias, a, b).relu()


@gemmbench.kernel(devices="cuda")
def compiled(a, b, out):
    gemmbench.load_cuda("pinned.cu").run()


def wrapping(others):
    @gemmbench.kernel()
    def wrapper(a, b):
        return others[0](a, b).to(others[1])


wrapping((plain, torch.float32))
