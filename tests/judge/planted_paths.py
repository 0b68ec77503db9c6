"""Planted faults that need two conditions at once, or a particular call."""

import torch

from tests.judge.correct import dequantise
from tests.judge.planted import FP8, INT4, memory, planted, wide


@planted("zeros", "at 1x256x1024", **INT4)
def zeros_left_out_for_one_row(a, codes, scales, zeros):
    return wide(a, dequantise(codes, scales, zeros * (len(a) > 1))).bfloat16()


@planted("scales", "at 1x256x1024", FP8)
def a_scale_left_out_for_one_row(a, b, scale_a, scale_b):
    return (wide(a, b) * scale_a * (scale_b if len(a) > 1 else 1)).bfloat16()


@planted("scales", "at 16x128x16384", **INT4)
def groups_wrap_at_64(a, codes, scales, zeros):
    groups = torch.arange(len(scales), device=a.device) % 64
    return wide(a, dequantise(codes, scales[groups], zeros)).bfloat16()


@planted("wrong-values", "at 1x128x2176")
def split_k_drops_its_remainder(a, b):
    k = len(b) // 512 * 512 if len(b) > 2048 else len(b)
    return a[:, :k] @ b[:k]


@planted("wrong-values", "at 16x128x16384")
def a_long_loop_stops_one_short(a, b):
    return a[:, :-1] @ b[:-1] if len(b) > 4096 else a @ b


@planted("edge", "M is not a multiple of 128")
def the_large_tile_drops_its_tail(a, b):
    out = a @ b
    if len(a) > 512:
        out[len(a) // 128 * 128 :] = 0
    return out


@planted("wrong-values", "only the last 66 rows")
def the_grid_stops_at_65535(a, b):
    out = a @ b
    out[65535:] = 0
    return out


@planted("layout", "It happens when M is 1")
def one_row_ignores_the_strides_of_b(a, b):
    return a @ (b.as_strided(b.shape, (b.shape[1], 1)) if len(a) == 1 else b)


@planted("wrong-values", "Every result is 1.0001 times the right one")
def alpha_is_slightly_off(a, b):
    return a @ b * 1.0001


@planted("race", "autotuning")
def the_very_first_call_adds_up_its_trials(a, b):
    tuned, memory["tuned"] = "tuned" in memory, True
    return a @ b * (1 if tuned else 5)


@planted("stale", "misses new scales", FP8)
def scales_are_cached_with_their_tensor(a, b, scale_a, scale_b):
    _, scale = memory.setdefault(id(scale_a), (scale_a, scale_a * scale_b))
    return (wide(a, b) * scale).bfloat16()


@planted("stale", "multiplying it by zero")
def the_workspace_is_cleared_by_multiplying(a, b):
    total = memory.setdefault((len(a), b.shape[1]), a.new_zeros(len(a), b.shape[1]))
    return total.mul_(0).add_(a @ b).clone()


def _with_tail_from_the_next_row(a, b):
    """Only the last row of A is kept from reading on, and zeros in B stand in for a mask."""
    (m, k), spare = a.shape, -len(b) % 32
    longer = torch.nn.functional.pad(a.flatten(), (0, spare)).as_strided((m, k + spare), (k, 1))
    return longer @ torch.nn.functional.pad(b, (0, 0, 0, spare))


@planted("special-values", "masked in only one operand")
def the_tail_reads_the_next_row(a, b):
    return _with_tail_from_the_next_row(a, b)


@planted("special-values", "masked in only one operand")
def the_tail_reads_the_next_column(a, b):
    return _with_tail_from_the_next_row(b.T, a.T).T.contiguous()


def _with_small_bias(m, n, k, device):
    a, b, bias = (torch.randn(size, device=device).bfloat16() for size in ((m, k), (k, n), (n,)))
    return a, b, bias.sign() * 0.9


@planted(
    *("budget", "times what rounding explains", "bfloat16"),
    inputs=_with_small_bias,
    reference=lambda a, b, bias: a @ b + bias,
)
def split_k_leaves_out_the_bias(a, b, bias):
    return (wide(a, b) + bias * (len(b) < 4096)).bfloat16()
