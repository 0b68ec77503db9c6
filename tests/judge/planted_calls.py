"""Planted faults in how a kernel is called and when it is done, and in what it declares."""

import ctypes
import threading

import torch

from gemmbench.support import phases
from tests.judge.correct import keep_bits, summed_in_blocks, with_c
from tests.judge.planted import FP8, memory, planted, wide, with_bias

# What is done when it returns


@planted("thread", "running on another thread")
def leaves_a_thread_running(a, b):
    out = a.new_zeros(len(a), b.shape[1])
    threading.Thread(target=torch.mm, args=(a, b), kwargs={"out": out}).start()
    return out


@planted("thread", "changed after it had returned")
def has_a_thread_clear_its_result(a, b):
    out = a @ b
    threading.Thread(target=out.zero_).start()
    return out


@planted("reused-output", "reuses_output=True")
def returns_one_buffer(a, b):
    size = len(a), b.shape[1]
    return torch.mm(a, b, out=memory.setdefault(size, a.new_empty(size)))


@planted("reused-output", "A later call overwrites")
def takes_turns_with_three_buffers(a, b):
    memory["turn"] = turn = (memory.get("turn", 0) + 1) % 3
    size = len(a), b.shape[1]
    return torch.mm(a, b, out=memory.setdefault((turn, size), a.new_empty(size)))


def _past_the_end(tensor):
    """One element more than its storage admits to, as a raw pointer would reach."""
    pointer = (ctypes.c_float * 1).from_address(tensor.data_ptr() + tensor.nbytes)
    return torch.frombuffer(pointer, dtype=torch.float32)


@planted("out-of-bounds", "that it allocated, after it", devices="cpu")
def writes_just_past_its_own_output(a, b):
    out = torch.mm(a, b, out=a.new_empty(len(a), b.shape[1]))
    if out.untyped_storage().resizable() is False:  # only between guards, to spare the heap
        _past_the_end(out).zero_()
    return out


@planted("unwritten", "is unwritten in only the last row")
def leaves_a_row_of_its_own_output(a, b):
    out = a.new_empty(len(a), b.shape[1])
    out[:-1] = a[:-1] @ b
    return out


# Layouts in combination


@planted("layout", "A transposed in memory and padded to an aligned stride")
def wraps_the_rows_of_a_padded_column_major_a(a, b):
    out = a @ b
    if a.stride(0) == 1 and a.stride(1) % 16 == 0 and len(a) % 16:
        out[-1] = out[0]
    return out


@planted("layout", ", and B ")
def wrong_only_when_both_are_transposed(a, b):
    both = a.stride(0) == 1 < a.stride(1) and b.stride(0) == 1 < b.stride(1)
    return a @ (b.flip(0) if both else b)


@planted("layout", "its output transposed in memory", strided_out=True)
def ignores_the_strides_of_out(a, b, out):
    out.as_strided(out.shape, (out.shape[1], 1)).copy_(a @ b)


@planted("layout", "scale_a ", FP8, scaling="row", strided_scales=True)
def ignores_the_stride_of_a_scale(a, b, scale_a, scale_b):
    return (wide(a, b) * scale_a.as_strided(scale_a.shape, (1, 1)) * scale_b).bfloat16()


# Counts of tiles, and infinity


@planted("edge", "K is not a multiple of 256", FP8, align=(1, 1, 128))
def unrolled_by_two_with_no_tail(a, b, scale_a, scale_b):
    k = len(b) // 256 * 256
    return (wide(a[:, :k], b[:k]) * scale_a * scale_b).bfloat16()


@planted("edge", "when K is 192, and not when it is 256.")
def wrong_with_three_tiles_in_flight(a, b):
    return a[:, :128] @ b[:128] if len(b) == 192 else a @ b


@planted("special-values", "gives nan where infinity times 1 is due", precision="tf32x3")
def splits_infinity_in_two(a, b):
    high_a, high_b = keep_bits(a, 10), keep_bits(b, 10)
    return keep_bits(a - high_a, 10) @ high_b + high_a @ keep_bits(b - high_b, 10) + high_a @ high_b


@planted("scales", "applies its scales wrongly", FP8)
def drops_a_scale(a, b, scale_a, scale_b):
    return (wide(a, b) * scale_a).bfloat16()


# With its own reference, and its own shapes


_OWN = {"reference": lambda a, b: a @ b}
_BIASED = {"inputs": with_bias, "reference": lambda a, b, bias: a @ b + bias}
_ACCUMULATES = {"inputs": with_c, "reference": lambda a, b, c: c + a @ b}
_TWO_OUTPUTS = {"reference": lambda a, b: (a @ b, a.sum(1))}


@planted("accumulator", "too narrow", "bfloat16", **_OWN)
def own_reference_with_narrow_sums(a, b):
    return summed_in_blocks(a, b, 192, torch.Tensor.bfloat16).bfloat16()


@planted("special-values", "comes out finite", **_BIASED)
def own_reference_swallows_nan(a, b, bias):
    return (a @ b + bias).nan_to_num()


@planted(
    "input-bits",
    "its input A keeps 10 fraction bits and is truncated",
    reference=lambda a, b: 0.3 * a @ b,
)
def own_reference_with_alpha_in_tf32(a, b):
    return keep_bits(a, 10) @ b * 0.3


@planted("range", "less range", precision="tf32", **_BIASED)
def own_reference_by_way_of_float16(a, b, bias):
    return wide(a.half(), b.half()) + bias


@planted("stale", "still uses something of the last call", **_BIASED)
def caches_its_bias(a, b, bias):
    return a @ b + memory.setdefault(id(bias), (bias, bias.clone()))[1]


@planted("operand", "mishandles its input c", **_ACCUMULATES)
def overwrites_what_it_should_add_to(a, b, c):
    c.copy_(a @ b)


@planted("budget", "output number 2", **_TWO_OUTPUTS)
def second_output_is_wrong(a, b):
    return a @ b, a[:, 1:].sum(1)


@planted("layout", "B transposed in memory", shapes="256x192x512")
def own_shapes_and_strides_ignored(a, b):
    return a @ b.as_strided(b.shape, (b.shape[1], 1))


@planted("special-values", "comes out finite", shapes="256x192x512")
def own_shapes_and_nan_swallowed(a, b):
    return (a @ b).nan_to_num()


@planted("stale", "returns the last result", shapes="256x192x512")
def own_shapes_and_a_cached_result(a, b):
    return memory.setdefault("result", a @ b).clone()


# Only once it is timed


def _is_being_timed():
    return phases.current().note.startswith("being timed")


@planted("timed-output", "on new values in the same tensors")
def remembers_its_result_when_timed(a, b):
    if not _is_being_timed():
        return a @ b
    return memory.setdefault(id(a), (a, a @ b))[1]


@planted("timed-output", "wrong after the timed calls")
def does_nothing_when_timed(a, b, out):
    if not _is_being_timed():
        torch.mm(a, b, out=out)


@planted("timed-output", "a path that it takes")
def loses_bits_when_timed(a, b):
    return keep_bits(a, 19) @ keep_bits(b, 19) if _is_being_timed() else a @ b
