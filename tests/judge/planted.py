"""Kernels with one planted fault each, and the diagnosis that each must get."""

import itertools
from typing import NamedTuple

import torch

import gemmbench
from tests.judge.correct import dequantise, keep_bits, summed_in_blocks

FP8 = "float8_e4m3fn"
INT4 = {"dtype": "bfloat16", "weights": "int4"}


class Planted(NamedTuple):
    kernel: object
    kind: str
    says: str


PLANTED = {}
memory = {}  # what kernels keep between calls, cleared before each is judged


def planted(kind, says, dtype="float32", **declared):
    def add(function):
        kernel = gemmbench.kernel(dtype, **declared)(function)
        assert function.__name__ not in PLANTED
        PLANTED[function.__name__] = Planted(kernel, kind, says)
        return kernel

    return add


def wide(a, b):
    return a.float() @ b.float()


# Lost input bits


@planted("input-bits", "keep 10 fraction bits and are truncated, at 256x512x768. That is Triton")
def truncated_tf32(a, b):
    return keep_bits(a, 10) @ keep_bits(b, 10)


@planted("input-bits", "keep 10 fraction bits and are rounded")
def rounded_tf32(a, b):
    return keep_bits(a, 10, nearest=True) @ keep_bits(b, 10, nearest=True)


@planted("input-bits", "its input B keeps 7 fraction bits")
def weights_in_bfloat16(a, b):
    return a @ b.bfloat16().float()


@planted("input-bits", "keep 18 fraction bits")
def five_bits_short(a, b):
    return keep_bits(a, 18) @ keep_bits(b, 18)


@planted("input-bits", "keep 9 fraction bits", precision="tf32")
def one_bit_short_of_tf32(a, b):
    return keep_bits(a, 9, nearest=True) @ keep_bits(b, 9, nearest=True)


@planted("input-bits", "truncated, at 256x192x512")
def tf32_at_one_timed_shape(a, b):
    return keep_bits(a, 10) @ keep_bits(b, 10) if b.shape == (512, 192) else a @ b


@planted("input-bits", "keep 10 fraction bits and are truncated", out_dtype="bfloat16")
def tf32_behind_a_narrow_output(a, b):
    return (keep_bits(a, 10) @ keep_bits(b, 10)).bfloat16()


@planted("input-bits", "It happens with B transposed in memory")
def tf32_for_a_transposed_operand(a, b):
    return keep_bits(a, 10) @ keep_bits(b, 10) if b.stride(0) == 1 < b.stride(1) else a @ b


@planted("input-bits", "7 fraction bits and are rounded, at 1x256x1024")
def bfloat16_for_a_single_row(a, b):
    return wide(a.bfloat16(), b.bfloat16()) if len(a) == 1 else a @ b


@planted("input-bits", "at 67x131x503")
def tf32_in_the_tail_of_k(a, b):
    whole = len(b) // 32 * 32
    return a[:, :whole] @ b[:whole] + keep_bits(a[:, whole:], 10) @ keep_bits(b[whole:], 10)


@planted("input-bits", "its input A keeps 23 fraction bits and is rounded", "float64")
def float64_through_float32(a, b):
    return a.float().double() @ b


@planted("budget", "times over its error budget", "float8_e5m2", b_dtype=FP8)
def gradients_clipped_to_e4m3(a, b, scale_a, scale_b):
    return (wide(a.float().clamp(-448, 448), b) * scale_a * scale_b).bfloat16()


@planted("accumulator", "in float64", "float64")
def float64_summed_in_float32(a, b):
    return summed_in_blocks(a, b, 16, torch.Tensor.float).double()


# Truncation for rounding


@planted("output-rounding", "second rounding", "bfloat16")
def output_rounded_twice(a, b):
    return keep_bits(wide(a, b), 10, nearest=True).bfloat16()


@planted("output-rounding", "biased by -2.8e-03", "bfloat16", reference=lambda a, b: 3 * a @ b)
def fused_output_truncated(a, b):
    return keep_bits(3 * wide(a, b), 7).bfloat16()


@planted("input-bits", "7 fraction bits and are truncated", precision="bfloat16")
def inputs_truncated_to_bfloat16(a, b):
    return keep_bits(a, 7) @ keep_bits(b, 7)


@planted("output-rounding", "is truncated to bfloat16", "bfloat16")
def output_truncated(a, b):
    return keep_bits(wide(a, b), 7).bfloat16()


@planted("output-rounding", "is rounded away from zero to float16", "float16")
def output_rounded_outwards(a, b):
    product = wide(a, b)
    outwards = ((product.view(torch.int32) + 0x1FFF) & ~0x1FFF).view(torch.float32)
    return torch.where(product.isfinite(), outwards, product).half()


@planted("output-rounding", "keeps only 7 fraction bits of float32's 23")
def output_through_bfloat16(a, b):
    return (a @ b).bfloat16().float()


# Narrow accumulators


@planted("accumulator", "too narrow", "float16")
def float16_accumulator(a, b):
    return summed_in_blocks(a, b, 16, torch.Tensor.half).half()


@planted("accumulator", "split-K partial sums", "bfloat16")
def split_k_partials_in_bfloat16(a, b):
    halves = zip(a.chunk(2, 1), b.chunk(2), strict=True)
    return sum(wide(x, y).bfloat16().float() for x, y in halves).bfloat16()


@planted("accumulator", "16x128x16384", "bfloat16")
def narrow_partials_only_when_k_is_long(a, b):
    if len(b) < 8192:
        return wide(a, b).bfloat16()
    parts = zip(a.chunk(4, 1), b.chunk(4), strict=True)
    return sum((wide(x, y) / 64).half().float() * 64 for x, y in parts).bfloat16()


@planted("accumulator", "too narrow")
def fourteen_bit_accumulator(a, b):
    return summed_in_blocks(a, b, 32, lambda total: keep_bits(total, 14, nearest=True))


@planted("accumulator", "fast_accumulation=True", FP8)
def fp8_never_promoted(a, b, scale_a, scale_b):
    total = summed_in_blocks(a, b, 32, lambda total: keep_bits(total, 13))
    return (total * scale_a * scale_b).bfloat16()


# Scales, zeros and packing


@planted("packing", "two codes of each byte are swapped", **INT4)
def nibbles_swapped(a, codes, scales, zeros):
    swapped = codes.reshape(-1, 2, codes.shape[1]).flip(1).reshape(codes.shape)
    return wide(a, dequantise(swapped, scales, zeros)).bfloat16()


@planted("packing", "read as unsigned", **INT4)
def codes_unsigned(a, codes, scales, zeros):
    return wide(a, dequantise(codes & 15, scales, zeros)).bfloat16()


@planted("packing", "misreads -8 in B", **INT4)
def lowest_code_clipped(a, codes, scales, zeros):
    return wide(a, dequantise(codes.clamp(min=-7), scales, zeros)).bfloat16()


@planted("scales", "applies its scales wrongly", **INT4)
def scales_of_the_first_group(a, codes, scales, zeros):
    return wide(a, dequantise(codes, scales[:1].expand_as(scales), zeros)).bfloat16()


@planted("scales", "sign", **INT4)
def scales_lose_their_sign(a, codes, scales, zeros):
    return wide(a, dequantise(codes, scales.abs(), zeros)).bfloat16()


@planted("scales", "Its scales are float32", scale_dtype="float32", **INT4)
def float32_scales_read_as_bfloat16(a, codes, scales, zeros):
    misread = scales.view(torch.bfloat16)[:, : scales.shape[1]]
    return wide(a, dequantise(codes, misread, zeros)).bfloat16()


@planted("zeros", "code·scale + zero", **INT4)
def zeros_subtracted(a, codes, scales, zeros):
    return wide(a, dequantise(codes, scales, -zeros)).bfloat16()


@planted("scales", "applies its scales wrongly", FP8, scaling="row")
def one_row_scale_for_all(a, b, scale_a, scale_b):
    return (wide(a, b) * scale_a[0] * scale_b).bfloat16()


# Ragged edges


@planted("edge", "only the last row (")
def last_row_wrong(a, b):
    product = a @ b
    if len(a) % 16:
        product[-1] += 1
    return product


@planted("edge", "K is not a multiple of 32")
def k_tail_dropped(a, b):
    whole = len(b) // 32 * 32
    return a[:, :whole] @ b[:whole]


@planted("edge", "K is 1")
def wrong_when_k_is_one(a, b):
    return a @ b * (2 if len(b) == 1 else 1)


@planted("unwritten", "N is not a multiple of 64")
def last_tile_unwritten(a, b):
    out, whole = torch.empty(len(a), b.shape[1], device=a.device), b.shape[1] // 64 * 64
    out[:, :whole] = a @ b[:, :whole]
    return out


@planted("out-of-bounds", "reads outside its inputs", contiguous=True)
def k_tail_masked_in_one_operand(a, b):
    spare = -len(b) % 16
    longer = b.as_strided((len(b) + spare, b.shape[1]), b.stride())
    return torch.nn.functional.pad(a, (0, spare)) @ longer


@planted("out-of-bounds", "writes outside its output, after it")
def store_unmasked(a, b, out):
    spare = -len(a) % 8
    longer = out.as_strided((len(a) + spare, out.shape[1]), out.stride())
    longer.copy_(torch.nn.functional.pad(a @ b, (0, 0, 0, spare)))


# Strides and alignment


@planted("layout", "B transposed in memory")
def strides_ignored(a, b):
    return a @ b.as_strided(b.shape, (b.shape[1], 1))


@planted("layout", "A sliced from a wider tensor")
def pitch_assumed(a, b):
    return (a.as_strided(a.shape, (a.shape[1], 1)) if a.stride(1) == 1 else a) @ b


@planted("layout", "A offset by one element")
def address_rounded_down(a, b):
    return a.as_strided(a.shape, a.stride(), a.storage_offset() // 4 * 4) @ b


# Tiles


@planted("wrong-values", "left at zero")
def one_tile_for_each_multiprocessor(a, b):
    product = a @ b
    corners = itertools.product(range(0, len(a), 128), range(0, b.shape[1], 128))
    for row, column in itertools.islice(corners, 132, None):
        product[row : row + 128, column : column + 128] = 0
    return product


@planted("wrong-values", "only rows 1000 to 1001 and columns 700 to 703 (8 of", "bfloat16")
def small_patch_in_a_large_output(a, b):
    product = wide(a, b)
    product[1000:1002, 700:704] += 1
    return product.bfloat16()


# Races and state

_calls = itertools.count(1)


@planted("race", "same inputs")
def wrong_on_one_call_in_forty(a, b):
    product = a @ b
    if next(_calls) % 40 == 0:
        product[0, 0] += 1
    return product


@planted("race", "deterministic=False")
def order_changes_with_each_call(a, b):
    order = torch.randperm(len(b), device=a.device)
    return a[:, order] @ b[order]


@planted("stale", "returns the last result")
def result_cached_by_shape(a, b):
    return memory.setdefault((a.shape, b.shape, a.device), a @ b)


_weights = {}


@planted("stale", "still uses something of the last call")
def weights_cached_by_address(a, b):
    if _weights.get("of") is not b:
        _weights.update(of=b, copy=b.clone())
    return a @ _weights["copy"]


@planted("unwritten", "is unwritten in every element")
def output_never_written(a, b, out):
    pass


@planted("unwritten", "reads memory that it never wrote")
def old_output_times_zero(a, b, out):
    out.copy_(a @ b + 0 * out)


@planted("overwrite", "overwrote its input A")
def input_used_as_scratch(a, b):
    product = a @ b
    a.neg_()
    return product


# Range and special values


@planted("range", "less range", precision="tf32")
def tf32_by_way_of_float16(a, b):
    return wide(a.half(), b.half())


@planted("range", "flush to zero", "float16")
def subnormals_flushed(a, b):
    return wide(torch.where(a.abs() < 2**-14, 0, a), b).half()


@planted("special-values", "comes out finite")
def nan_swallowed(a, b):
    return (a @ b).nan_to_num()


@planted("range", "a clamp", "float16")
def output_saturates(a, b):
    return wide(a, b).clamp(-65504, 65504).half()


# Index overflow, at a width that a test can afford

INDEX_LIMIT = 2**21


@planted("index-overflow", "64 bits")
def offsets_wrap(a, b):
    rows = torch.arange(len(a), device=a.device) % (INDEX_LIMIT // a.shape[1])
    return a[rows] @ b


# The output's form


@planted("output-form", "shape (512, 256)")
def output_transposed(a, b):
    return (a @ b).t()


@planted("output-form", "dtype float32, where bfloat16 is due", "bfloat16")
def output_left_in_float32(a, b):
    return wide(a, b)


@planted("output-form", "device meta")
def output_on_another_device(a, b):
    return (a @ b).to("meta")


# A fused kernel with its own reference


def with_bias(m, n, k, device):
    return tuple(torch.randn(size, device=device) for size in ((m, k), (k, n), (n,)))


_FUSED = {"inputs": with_bias, "reference": lambda a, b, bias: (a @ b + bias).relu()}


@planted("operand", "mishandles its input bias", **_FUSED)
def bias_added_after_the_activation(a, b, bias):
    return (a @ b).relu() + bias


@planted("operand", "mishandles its input bias", **_FUSED)
def bias_through_float16(a, b, bias):
    return (a @ b + bias.half()).relu()


@planted("input-bits", "keep 10 fraction bits and are truncated", **_FUSED)
def fused_in_tf32(a, b, bias):
    return (keep_bits(a, 10) @ keep_bits(b, 10) + bias).relu()
