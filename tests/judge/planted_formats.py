"""Planted faults of the quantised formats. Their right twins are in declared.py."""

import torch

from tests.judge import declared as right
from tests.judge.planted import PLANTED, Planted


def planted(kind, says, format, **more):
    """The function takes the place of the format's plain product."""

    def add(product):
        PLANTED[product.__name__] = Planted(right.twin(format, product, **more), kind, says)

    return add


def pairs_swapped(codes):
    return codes.unflatten(0, (-1, 2)).flip(1).flatten(0, 1)


# INT8


@planted("packing", "read as unsigned in A", "int8")
def unsigned_activations(a, b):
    return right.int8(a.view(torch.uint8), b)


@planted("packing", "misreads -128 in B", "w8a8", bias=True, activation="relu")
def symmetric_codes_only(a, b, *scales):
    return right.w8a8(a, b.clamp(min=-127), *scales)


@planted("accumulator", "which int32 holds exactly", "int8")
def int8_summed_in_float32(a, b):
    return sum(x.float() @ y.float() for x, y in zip(a.split(64, 1), b.split(64), strict=True))


@planted("zeros", "leaves zero_a out", "w8a8 static")
def static_zero_point_left_out(a, b, scale_a, scale_b, zero_a):  # after vllm#10292
    return right.w8a8(a, b, scale_a, scale_b)


@planted("zeros", "wraps round in int8", "w8a8 dynamic")
def zero_point_taken_off_in_int8(a, b, scale_a, scale_b, zero_a):
    return right.w8a8(a - zero_a.to(torch.int8), b, scale_a, scale_b)


@planted("zeros", "right when they are 0", "w8a8 static")
def least_zero_point_clamped(a, b, scale_a, scale_b, zero_a):
    return right.w8a8(a, b, scale_a, scale_b, zero_a.clamp(min=-127))


@planted("zeros", "right when they are 0", "w8a8 dynamic")
def column_sums_in_int16(a, b, scale_a, scale_b, zero_a):
    return (right.int8(a, b) - zero_a * b.sum(0).short()) * (scale_a * scale_b)


@planted("scales", "loses bits of scale_b", "w8a8", op="grouped")
def weight_scales_in_bfloat16(a, b, scale_a, scale_b):
    return right.w8a8(a, b, scale_a, scale_b.bfloat16().float())


# FP8 with block scales


@planted("scales", "from the wrong block along K", "fp8 blocks")
def tile_straddles_two_blocks(a, b, scale_a, scale_b):  # after sglang#39626
    first = torch.arange(0, len(b), 192) // 128
    return right.blocks(a, b, scale_a[:, first], scale_b[first], (1, 128, 192))


@planted("scales", "leaves out scale_a and scale_b in the last block", "fp8 blocks")
def ragged_last_block_unscaled(a, b, scale_a, scale_b):  # after FBGEMM#6159
    scale_a, scale_b = scale_a.clone(), scale_b.clone()
    if len(b) > 128 and len(b) % 128:
        scale_a[:, -1] = scale_b[-1] = 1
    return right.blocks(a, b, scale_a, scale_b)


@planted("scales", "takes scale_b from the wrong row or column", "fp8 blocks")
def ragged_last_columns_take_the_block_before(a, b, scale_a, scale_b):
    whole = torch.arange(scale_b.shape[1]).clamp(max=max(b.shape[1] // 128 - 1, 0))
    return right.blocks(a, b, scale_a, scale_b[:, whole])


@planted("scales", "at the end of their range", "fp8 e8m0 blocks")
def block_scales_in_float16(a, b, scale_a, scale_b):
    scale_a = scale_a.clamp(2.0**-24, 2.0**15)
    return right.blocks(a, b, scale_a, scale_b, (1, 64, 256))


# MX and NVFP4


@planted("packing", "the two codes of each byte are swapped in A or B", "mxfp4")
def mx_nibbles_swapped(a, b, *scales):
    return right.mx(a, pairs_swapped(b), *scales)


@planted("packing", "the two codes of each byte are swapped in A or B", "nvfp4", op="batched")
def activations_nibbles_swapped(a, b, *scales):
    return right.nvfp4(pairs_swapped(a.t()).t(), b, *scales)


@planted("packing", "misreads -6 in B", "mxfp4 weights", activation="silu")
def one_entry_of_the_table_wrong(a, codes, scales):
    return right.mxfp4_weights(a, codes.clamp(max=14), scales)


@planted("scales", "right with scale_b all 1", "mxfp8")
def scales_taken_as_swizzled(a, b, scale_a, scale_b):
    return right.mx(a, b, scale_a, scale_b.flatten().view(scale_b.shape[::-1]).t())


@planted("scales", "even when all are 1", "mxfp4")
def exponent_bias_of_128(a, b, scale_a, scale_b):
    return right.mx(a, b, scale_a, scale_b) / 2


@planted("scales", "That scale is subnormal", "mxfp8")
def least_scale_becomes_zero(a, b, scale_a, scale_b):
    return right.mx(a.float() * (right.each(scale_a, 1, 32, a) > 0), b, scale_a, scale_b)


@planted("scales", "at the end of their range", "mxfp4 weights")
def mx_weights_scaled_in_float16(a, codes, scales):
    return right.by_weights(a, right.e2m1(codes) * right.down(right.e8m0(scales).half(), codes))


@planted("scales", "tensor_scale_b", "nvfp4")
def tensor_scale_on_half_the_columns(a, b, *scales):  # after vllm#54974
    gate = right.nvfp4(a, b, *scales[:3], 1.0)
    return torch.where(torch.arange(b.shape[1]) < b.shape[1] // 2, gate, gate * scales[3])


@planted("scales", "loses bits of tensor_scale_a", "nvfp4")
def tensor_scale_in_bfloat16(a, b, scale_a, scale_b, tensor_a, tensor_b):
    return right.nvfp4(a, b, scale_a, scale_b, tensor_a.bfloat16().float(), tensor_b)


@planted("scales", "at the end of their range", "nvfp4 weights")
def small_scales_underflow(a, codes, scales, tensor_scale):  # after vllm#34577
    scales = scales.float() * (scales.float() >= 2**-6)
    return right.nvfp4_weights(a, codes, scales, tensor_scale)


@planted("scales", "divides by tensor_scale", "nvfp4 weights")
def tensor_scale_inverted(a, codes, scales, tensor_scale):
    return right.nvfp4_weights(a, codes, scales, 1 / tensor_scale)


# GPTQ, AWQ and INT8 weights


@planted("zeros", "takes a zero point of 8 for 9", "uint4")
def zero_points_taken_as_stored_less_one(a, codes, scales, points):  # after vllm#38966
    return right.uint4(a, codes, scales, points + 1)


@planted("zeros", "only where that is 0.", "uint4")
def zero_point_of_zero_wraps(a, codes, scales, points):  # after GPTQModel#2350
    return right.uint4(a, codes, scales, ((points - 1) & 15) + 1)


@planted("zeros", "takes every one for 8", "uint4", op="grouped")
def zero_points_left_out(a, codes, scales, points):
    return right.uint4(a, codes, scales)


@planted("packing", "read as signed", "uint4 symmetric")
def unsigned_codes_sign_extended(a, codes, scales):
    return right.uint4(a, (codes << 4).view(torch.int8) >> 4, scales)


@planted("scales", "from the wrong row or column", "int8 weights")
def scales_of_the_first_tile_of_columns(a, codes, scales):
    return right.int8_weights(a, codes, scales[:, torch.arange(codes.shape[1]) % 128])
