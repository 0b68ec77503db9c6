"""Correct kernels that sum in different orders, or use all the room that their claim gives."""

from concurrent.futures import ThreadPoolExecutor

import torch

import gemmbench

CORRECT = {}


def correct(dtype="float32", **declared):
    def add(function):
        CORRECT[function.__name__] = gemmbench.kernel(dtype, **declared)(function)
        return CORRECT[function.__name__]

    return add


def keep_bits(values, bits, nearest=False):
    dropped = 23 - bits
    words = values.contiguous().view(torch.int32) + (nearest << dropped - 1)
    return torch.where(values.isfinite(), (words >> dropped << dropped).view(torch.float32), values)


def blocks(a, b, size):
    return zip(a.float().split(size, 1), b.float().split(size), strict=True)


def summed_in_blocks(a, b, size, store):
    total = torch.zeros(len(a), b.shape[1], device=a.device)
    for x, y in blocks(a, b, size):
        total = store(total + x @ y).float()
    return total


def dequantise(codes, scales, zeros):
    group = len(codes) // len(scales)
    scales, zeros = (factor.float().repeat_interleave(group, 0) for factor in (scales, zeros))
    return (codes * scales + zeros).bfloat16()


@correct()
def library_order(a, b):
    return a @ b


@correct()
def one_product_at_a_time(a, b):
    total = torch.zeros(len(a), b.shape[1], device=a.device)
    for column, row in zip(a.t(), b, strict=True):
        total.addr_(column, row)
    return total


@correct()
def backwards(a, b):
    return a.flip(1) @ b.flip(0)


@correct()
def pairwise(a, b):
    half = len(b) // 2
    return a @ b if half < 32 else pairwise(a[:, :half], b[:half]) + pairwise(a[:, half:], b[half:])


@correct()
def interleaved_split_k(a, b, out):
    out.copy_(sum(a[:, lane::7] @ b[lane::7] for lane in range(7)))


@correct()
def in_float64(a, b):
    return (a.double() @ b.double()).float()


@correct(deterministic=False)
def like_atomics(a, b):
    order = torch.randperm(len(b), device=a.device)
    return a[:, order] @ b[order]


@correct()
def three_tf32_products(a, b):
    high_a, high_b = keep_bits(a, 10), keep_bits(b, 10)
    low_a, low_b = keep_bits(a - high_a, 10), keep_bits(b - high_b, 10)
    # Infinity less itself is NaN, and so is infinity times a low part of zero.
    return (low_a @ high_b + high_a @ low_b).nan_to_num(0, 0, 0) + high_a @ high_b


@correct(precision="tf32")
def tf32_rounded(a, b):
    return keep_bits(a, 10, nearest=True) @ keep_bits(b, 10, nearest=True)


@correct(precision="tf32")
def tf32_truncated_with_a_truncating_accumulator(a, b):
    total = torch.zeros(len(a), b.shape[1], dtype=torch.float64, device=a.device)
    for x, y in blocks(keep_bits(a, 10), keep_bits(b, 10), 8):
        total.addmm_(x.double(), y.double()).view(torch.int64).bitwise_and_(-(1 << 29))
    return total.float()


@correct("bfloat16")
def bfloat16_split_k(a, b):
    return sum(x @ y for x, y in blocks(a, b, 200)).bfloat16()


@correct("float16", b_layout="column", out_dtype="float32", align=(1, 8, 8), contiguous=True)
def float16_with_declared_limits(a, b):
    assert b.t().is_contiguous()
    assert len(b) % 8 == b.shape[1] % 8 == 0
    return a.float() @ b.float()


@correct("bfloat16", weights="int4", scale_dtype="float32")
def int4_dequantised_first(a, codes, scales, zeros):
    return (a.float() @ dequantise(codes, scales, zeros).float()).bfloat16()


def _raised_codes(a, codes, scales, zeros):
    return a, (codes + 8).to(torch.uint8), scales, zeros - 8 * scales


@correct("bfloat16", weights="int4", group=64, prepare=_raised_codes)
def int4_unsigned_and_rounded_twice(a, codes, scales, zeros):
    weights = codes * scales.repeat_interleave(64, 0) + zeros.repeat_interleave(64, 0)
    return (a.float() @ weights.float()).bfloat16()


@correct("float8_e4m3fn", scaling="row")
def fp8_promoted(a, b, scale_a, scale_b):
    runs = (summed_in_blocks(x, y, 32, lambda t: keep_bits(t, 13)) for x, y in blocks(a, b, 128))
    return (sum(runs) * scale_a * scale_b).bfloat16()


@correct("float8_e4m3fn", fast_accumulation=True)
def fp8_fast(a, b, scale_a, scale_b):
    total = summed_in_blocks(a, b, 32, lambda total: keep_bits(total, 13))
    return (total * scale_a * scale_b).bfloat16()


@correct("float8_e5m2", b_dtype="float8_e4m3fn")
def gradient_times_weight(a, b, scale_a, scale_b):
    return (a.float() @ b.float() * scale_a * scale_b).bfloat16()


@correct("float64")
def float64_backwards(a, b):
    return a.flip(1) @ b.flip(0)


def _with_bias(m, n, k, device):
    return tuple(torch.randn(size, device=device).bfloat16() for size in ((m, k), (k, n), (n,)))


def _gelu(a, b, bias):
    return torch.nn.functional.gelu(a @ b + bias)


@correct("bfloat16", inputs=_with_bias, reference=_gelu)
def unfused_bias_and_gelu(a, b, bias):
    return torch.nn.functional.gelu((a.float() @ b.float()).bfloat16() + bias)


def _experts(m, n, k, device):
    return torch.randn(2, m, k, device=device), torch.randn(2, k, n, device=device)


@correct(inputs=_experts, reference=torch.bmm)
def grouped(a, b):
    return torch.stack([x.flip(1) @ y.flip(0) for x, y in zip(a, b, strict=True)])


def with_c(m, n, k, device):
    return tuple(torch.randn(size, device=device) for size in ((m, k), (k, n), (m, n)))


@correct(inputs=with_c, reference=lambda a, b, c: c + a @ b)
def accumulates_in_place(a, b, c):
    c.addmm_(a, b)


@correct(reference=lambda a, b: (a @ b, a.sum(1)), shapes="256x192x512")
def two_outputs_on_one_shape(a, b):
    return a @ b, a.sum(1)


_buffers = {}


@correct(reuses_output=True)
def declares_its_one_buffer(a, b):
    size = len(a), b.shape[1]
    return torch.mm(a, b, out=_buffers.setdefault((size, a.device), a.new_empty(size)))


@correct("float8_e4m3fn", scaling="row", strided_out=True, strided_scales=True)
def takes_everything_in_any_layout(a, b, scale_a, scale_b, out):
    out.copy_(a.float() @ b.float() * scale_a * scale_b)


@correct(finish=lambda padded, a, b: padded[: len(a)])
def waits_for_its_thread_and_pads(a, b):
    padded = torch.nn.functional.pad(a, (0, 0, 0, -len(a) % 8))
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.mm, padded, b).result()


@correct("bfloat16", reference=lambda a, b: 0.3 * a @ b)
def alpha_goes_onto_a_first(a, b):
    return ((a * 0.3).float() @ b.float()).bfloat16()
