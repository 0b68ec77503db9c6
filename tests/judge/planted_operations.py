"""Planted faults of epilogues, batches and groups. Their right twins are in declared.py."""

import torch
from torch.nn.functional import gelu

from tests.judge import declared as right
from tests.judge.planted import memory, planted, wide

BIASED = {"dtype": "bfloat16", "bias": True}
ADDING = {"dtype": "bfloat16", "accumulate": True, "out_dtype": "float32", "a_layout": "column"}
BATCHED, GROUPED = ({"dtype": "bfloat16", "op": op} for op in ("batched", "grouped"))


# Epilogues


@planted("bias", "leaves out its bias", **BIASED)
def bias_left_out(a, b, bias):
    return wide(a, b).bfloat16()


@planted("bias", "adds its bias twice", **BIASED, activation="relu")
def bias_added_by_each_split(a, b, bias):
    splits = 2 if len(a) <= 16 and len(b) > 2048 else 1
    return (wide(a, b) + splits * bias.float()).relu().bfloat16()


@planted("bias", "narrows its bias to bfloat16", dtype="float16", bias=True, activation="silu")
def bias_through_bfloat16(a, b, bias):
    return torch.nn.functional.silu(wide(a, b) + bias.bfloat16()).half()


@planted("bias", "narrows its bias to float16", **BIASED)
def bias_past_the_range_of_float16(a, b, bias):
    return (wide(a, b) + bias.half()).bfloat16()


@planted("bias", "after the activation", **BIASED, activation="gelu")
def bias_after_gelu(a, b, bias):
    return (gelu(wide(a, b)) + bias).bfloat16()


@planted("bias", "applies the scales to its bias too", dtype="int8", scaling="row", bias=True)
def bias_before_the_scales(a, b, scale_a, scale_b, bias):
    return ((right.int8(a, b) + bias.float()) * (scale_a * scale_b)).bfloat16()


@planted("stale", "misses new values of bias", **BIASED)
def bias_cached(a, b, bias):
    return (wide(a, b) + memory.setdefault(id(bias), (bias, bias.clone()))[1]).bfloat16()


@planted("activation", "gelu_tanh, the other GELU, in place of gelu", **BIASED, activation="gelu")
def tanh_form_for_erf(a, b, bias):
    return gelu(wide(a, b) + bias, approximate="tanh").bfloat16()


@planted("activation", "gelu, the other GELU,", dtype="int8", scaling="row", activation="gelu_tanh")
def erf_form_for_tanh(a, b, *scales):
    return gelu(right.w8a8(a, b, *scales)).bfloat16()


@planted("activation", "the other GELU", dtype="bfloat16", activation="gelu_tanh")
def other_gelu_for_one_row(a, b):
    return gelu(wide(a, b), approximate="none" if len(a) == 1 else "tanh").bfloat16()


@planted("activation", "x·sigmoid(1.702x) in place of gelu", dtype="mxfp4", activation="gelu")
def quick_gelu(*operands):
    x = right.mx(*operands)
    return (x * (1.702 * x).sigmoid()).bfloat16()


@planted("activation", "no activation in place of relu", **BATCHED, activation="relu")
def activation_left_out(a, b):
    return wide(a, b).bfloat16()


@planted("activation", "Its relu is wrong", dtype="float16", weights="uint4", activation="relu")
def leaky_relu(*operands):
    return torch.nn.functional.leaky_relu(right.uint4(*operands)).half()


@planted("unfused", "declare fused=False", **BIASED)
def rounded_before_the_bias(a, b, bias):
    return wide(a, b).bfloat16() + bias


@planted("unfused", "declare fused=False", dtype="bfloat16", activation="gelu")
def rounded_before_gelu(a, b):
    return gelu(wide(a, b).bfloat16())


@planted("input-bits", "10 fraction bits", bias=True, activation="gelu_tanh", op="batched")
def tf32_behind_an_epilogue(a, b, bias):
    a = (a.view(torch.int32) & -(2**13)).view(torch.float32)
    return gelu(a @ b + bias, approximate="tanh")


@planted("accumulator", "too narrow", **BIASED, activation="silu", fused=False)
def narrow_sums_behind_an_epilogue(a, b, bias):
    parts = zip(a.split(128, 1), b.split(128), strict=True)
    return torch.nn.functional.silu(sum(wide(*part).bfloat16() for part in parts) + bias)


@planted("accumulate", "overwrites `out`", **ADDING)
def gradient_overwritten(a, b, out):
    out.copy_(wide(a, b))


@planted("accumulate", "narrows what `out` held to bfloat16", **ADDING)
def gradient_kept_in_bfloat16(a, b, out):
    out.copy_(out.bfloat16() + wide(a, b))


@planted("accumulate", "leaves `out` as it was", **ADDING)
def gradient_added_out_of_place(a, b, out):
    return out + wide(a, b)


@planted("output-rounding", "keeps only 7 fraction bits", **ADDING)
def gradient_rounded_before_it_is_added(a, b, out):
    out += wide(a, b).bfloat16()


# Batches


@planted("batch", "uses the first batch's B for all", **BATCHED)
def batch_stride_of_b_left_out(a, b):
    return wide(a, b[0]).bfloat16()


@planted("batch", "uses the first batch's scale_a for all", dtype=right.FP8, op="batched")
def one_scale_for_all_batches(a, b, scale_a, scale_b):
    return right.scaled(a, b, scale_a[0], scale_b[:, None, None]).bfloat16()


@planted("unwritten", "when the count of batches is odd", **BATCHED)
def batches_taken_in_pairs(a, b, out):
    whole = len(a) // 2 * 2
    out[:whole] = wide(a[:whole], b[:whole])


@planted("layout", "A sliced from a wider tensor", **BATCHED)
def batch_stride_worked_out_from_the_rows(a, b):
    return wide(
        a.as_strided(a.shape, (max(a.shape[d] * a.stride(d) for d in (1, 2)), *a.stride()[1:])), b
    ).bfloat16()


# Groups


def by_group(a, b, offsets, out, spans=right.spans):
    for weights, rows in zip(b, spans(offsets), strict=False):
        out[rows] = wide(a[rows], weights)


@planted("unwritten", "when a group is empty", **GROUPED)
def stops_at_an_empty_group(a, b, offsets, out):  # after pytorch#152668
    spans = right.spans(offsets)
    empty = [index for index, rows in enumerate(spans) if rows.start == rows.stop]
    by_group(a, b, offsets[: min(empty, default=len(b))], out)


@planted("groups", "when a group is empty", **GROUPED)
def empty_groups_not_counted(a, b, offsets, out):
    by_group(a, b, offsets, out, lambda x: [r for r in right.spans(x) if r.stop > r.start])


@planted("groups", "when a group's rows do not fill its last tile", **GROUPED)
def tile_straddles_two_groups(a, b, offsets, out):
    by_group(a, b, ((offsets + 63) // 64 * 64).clamp(max=len(a)), out)


@planted("groups", "when its groups differ in size", **GROUPED, align=(16, 1, 1))
def groups_taken_as_even(a, b, offsets, out):
    steps = torch.arange(1, len(b) + 1) * (len(a) // 16) / len(b)
    by_group(a, b, steps.round().int() * 16, out)


@planted("unwritten", "when a group has one row", **GROUPED)
def skips_a_group_of_one_row(a, b, offsets, out):
    by_group(
        a,
        b,
        offsets,
        out,
        lambda x: [r if r.stop - r.start > 1 else slice(0) for r in right.spans(x)],
    )


@planted("groups", "uses the first group's bias for all", **GROUPED, bias=True)
def one_bias_for_all_groups(a, b, offsets, bias):
    by_group(a, b, offsets, total := a.new_empty(len(a), b.shape[2], dtype=torch.float32))
    return (total + bias[0]).bfloat16()


@planted("groups", "first group's scales for all", **GROUPED, weights="mxfp4")
def one_experts_scales_for_all(a, codes, scales, offsets, out):
    for own, rows in zip(codes, right.spans(offsets), strict=True):
        out[rows] = right.mxfp4_weights(a[rows], own, scales[0])


@planted("stale", "misses new offsets", **GROUPED)
def offsets_cached_on_the_host(a, b, offsets, out):
    by_group(a, b, memory.setdefault(id(offsets), (offsets, offsets.clone()))[1], out)
