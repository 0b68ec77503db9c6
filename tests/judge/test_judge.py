import pytest
import torch

import gemmbench
from gemmbench.judge.edges import ragged_edge
from gemmbench.judge.probes import repeats, sizes
from gemmbench.judge.sequence import judge_case, probe_kernel
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.measurement import WORST_ERROR, Measurement
from gemmbench.model.problem import Problem, Shape
from gemmbench.report.check import result_row
from gemmbench.timing.measure import measure_case
from tests.judge import planted
from tests.judge.correct import CORRECT
from tests.judge.declared import TWINS
from tests.judge.planted import PLANTED
from tests.judge.score import judged


def measured(kernel, problem="128x128x256"):
    measurement = Measurement()
    judge_case(KernelUnderTest(kernel, "cpu"), Problem.parse(problem), measurement, thorough=False)
    return measurement


def with_fewer_sizes(monkeypatch):
    """Every probe still runs, in half the time. The score runs them whole."""
    monkeypatch.setattr(sizes, "_SPLIT_K", sizes._SPLIT_K[:1])
    monkeypatch.setattr(sizes, "_COUNTS", (1, 3))
    monkeypatch.setattr(sizes, "_MANY_TILES", {"cpu": (512, 384, 32)})
    monkeypatch.setattr(sizes, "_LARGE_AND_RAGGED", (263, 281, 67))
    monkeypatch.setattr(repeats, "_MOST_REPEATS", 10)
    monkeypatch.setattr(planted, "INDEX_LIMIT", 2**17)


def each_of(names, *, slow):
    marked = (pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in names)
    return pytest.mark.parametrize("name", list(marked))


# These show only at large shapes, or after every other probe has run.
FOUND_LATE = {
    *("the_grid_stops_at_65535", "fp8_never_promoted", "the_large_tile_drops_its_tail"),
    *("fourteen_bit_accumulator", "small_scales_underflow", "loses_bits_when_timed"),
    *("offsets_cached_on_the_host", "tf32_at_one_timed_shape", "one_tile_for_each_multiprocessor"),
    *("does_nothing_when_timed", "least_scale_becomes_zero", "one_experts_scales_for_all"),
    *("split_k_leaves_out_the_bias", "own_reference_by_way_of_float16", "bias_cached"),
    *("mx_weights_scaled_in_float16", "own_reference_swallows_nan", "a_long_loop_stops_one_short"),
}


@each_of(PLANTED, slow=FOUND_LATE)
def test_a_planted_fault_gets_its_own_diagnosis(monkeypatch, name):
    kernel, kind, says = PLANTED[name]
    if kind in ("layout", "range", "scales", "special-values", "stale"):  # which come late
        with_fewer_sizes(monkeypatch)
    outcome = judged(kernel, seed=1)
    assert (outcome.status, outcome.fault) == ("fail", kind), outcome.reason
    assert says in outcome.reason


# One of each kind. The score has every twin, and test_combinations.py has each at a few shapes.
ALWAYS_RUN = {
    *("library_order", "tf32_truncated_with_a_truncating_accumulator", "three_tf32_products"),
    *("bfloat16_split_k", "like_atomics", "fp8_promoted", "int4_unsigned_and_rounded_twice"),
    *("unfused_bias_and_gelu", "bfloat16 op=grouped"),
}
RIGHT = [*CORRECT, "uint4", "bfloat16 op=grouped"]


@each_of(RIGHT, slow=set(RIGHT) - ALWAYS_RUN)
def test_a_correct_kernel_passes(monkeypatch, name):
    if name != "library_order":
        with_fewer_sizes(monkeypatch)
    outcome = judged((CORRECT | TWINS)[name], seed=1)
    assert outcome.status == "pass", outcome.reason


@pytest.mark.parametrize(
    ("name", "bits", "rounding"),
    [
        ("library_order", 23, "exact"),
        ("tf32_rounded", 10, "rounded"),
        ("tf32_truncated_with_a_truncating_accumulator", 10, "truncated"),
        ("bfloat16_split_k", 7, "exact"),
    ],
)
def test_effective_bits_are_measured(name, bits, rounding):
    measurement = measured(CORRECT[name])
    assert (measurement.status, measurement.bits, measurement.rounding) == ("pass", bits, rounding)


def test_scales_that_round_to_one_power_of_two_do_not_pass_a_wrong_block_for_lost_bits():
    kernel, _, says = PLANTED["ragged_last_columns_take_the_block_before"]
    assert says in judged(kernel, seed=10).reason


def test_truncation_shows_as_a_negative_bias_and_rounding_does_not():
    truncated = measured(CORRECT["tf32_truncated_with_a_truncating_accumulator"]).errors
    assert truncated["bias"] == pytest.approx(-7.1e-4, rel=0.05)
    assert abs(measured(CORRECT["tf32_rounded"]).errors["bias"]) < 2e-5


def test_a_tracked_case_catches_silent_tf32_where_k_is_too_long_for_the_budget_to():
    measurement = measured(PLANTED["rounded_tf32"].kernel, "16x16x32768")
    assert measurement.errors["budget_used"] < 1
    assert (measurement.status, measurement.fault) == ("fail", "input-bits")


def test_a_nan_output_is_the_worst_finite_error():
    measurement = measured(gemmbench.kernel()(lambda a, b: a @ b * torch.nan))
    assert measurement.status == "fail"
    assert measurement.errors["relative"] == measurement.errors["worst_row"] == WORST_ERROR


@pytest.mark.parametrize("problem", ["1x1x1", "1x300x1", "2x3x5000", "300x1x2-outliers"])
@pytest.mark.parametrize("name", ["library_order", "tf32_rounded", "bfloat16_split_k", "fp8_fast"])
def test_degenerate_shapes_raise_no_false_alarm(name, problem):
    for seed in range(5):
        measurement = Measurement()
        judge_case(
            KernelUnderTest(CORRECT[name], "cpu", seed),
            Problem.parse(problem),
            measurement,
            thorough=True,
        )
        assert measurement.status == "pass", measurement.reason


@pytest.mark.parametrize(
    ("name", "declared", "note"),
    [
        ("k_tail_dropped", {"align": (1, 1, 32)}, None),
        (
            "strides_ignored",
            {"contiguous": True},
            "layouts, combined layouts: it is declared contiguous=True",
        ),
        (
            "nan_swallowed",
            {"special_values": False},
            "infinity and NaN: it is declared special_values=False",
        ),
    ],
)
def test_a_declared_limit_is_skipped_with_its_reason(name, declared, note):
    outcome = probe_kernel(
        KernelUnderTest(gemmbench.kernel(**declared)(PLANTED[name].kernel.function), "cpu")
    )
    assert (outcome.status, outcome.not_probed) == ("pass", [note] if note else [])


def test_assert_correct_takes_a_plain_function_and_gives_the_diagnosis():
    truncated = PLANTED["truncated_tf32"].kernel.function
    gemmbench.assert_correct(truncated, [(32, 32, 32)], device="cpu", precision="tf32")
    with pytest.raises(AssertionError, match='input_precision="ieee"'):
        gemmbench.assert_correct(truncated, device="cpu")


def test_assert_correct_does_not_pass_what_it_could_not_judge():
    with pytest.raises(AssertionError, match=r"ran on none of the shapes \(needs a GPU\)"):
        gemmbench.assert_correct(lambda a, b: a @ b, device="cpu", devices="cuda")


def test_an_edge_is_not_named_by_a_tile_whose_smaller_multiple_fails():
    def works(shape):
        return shape.k % 32 == 0 or not 64 < shape.k < 128 or shape.k == 112

    operation = KernelUnderTest(PLANTED["k_tail_dropped"].kernel, "cpu").operation
    assert ragged_edge(operation, Shape(67, 131, 83), works).when == "K is not a multiple of 32"


def test_a_fault_on_one_ragged_row_in_any_layout_is_not_blamed_on_a_layout():
    @gemmbench.kernel("float32")
    def gemv_drops_its_tail(a, b):
        whole = len(b) // 4 * 4 if len(a) == 1 and len(b) > 4 else len(b)
        return a[:, :whole] @ b[:whole]

    outcome = judged(gemv_drops_its_tail, 0)
    assert (outcome.fault, "transposed" in outcome.reason) == ("edge", False)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")
def test_assert_correct_skips_where_the_device_is_absent():
    with pytest.raises(pytest.skip.Exception, match="needs a GPU"):
        gemmbench.assert_correct(lambda a, b: a @ b, devices="cuda")


def test_a_reference_whose_integers_wrap_is_pointed_at():
    def codes(m, n, k, device):
        return tuple(torch.randint(-127, 128, size).to(torch.int8) for size in [(m, k), (k, n)])

    with pytest.raises(AssertionError, match="could not be judged: Its reference seems to wrap"):
        gemmbench.assert_correct(
            lambda a, b: a.float() @ b.float(),
            device="cpu",
            inputs=codes,
            reference=lambda a, b: (a @ b).double(),
        )


def test_a_kernel_with_its_own_reference_gets_only_the_rate_and_control_that_it_gives():
    def row(**declared):
        kernel = gemmbench.kernel(reference=torch.mm, **declared)(lambda a, b: a @ b)
        return result_row(measure_case(KernelUnderTest(kernel, "cpu"), Problem.parse("8x8x8")))

    bare, full = row(), row(flops=lambda m, n, k: 3 * m * n * k, control=torch.matmul)
    assert (bare["tflops"], bare["ratio"], bare["seconds"] > 0) == (None, None, True)
    assert full["tflops"] * full["seconds"] == pytest.approx(3 * 8**3 / 1e12)
    assert (full["control"], full["ratio"] > 0) == ("matmul", True)


def test_a_compiled_function_stays_compiled_through_more_shapes_than_dynamo_allows():
    compiled_calls = []

    def backend(graph, inputs):
        return lambda *arguments: compiled_calls.append(1) or graph(*arguments)

    compiled, eager_calls = torch.compile(lambda a, b: a @ b, backend=backend, dynamic=False), []

    def gemm(a, b):
        before = len(compiled_calls)
        c = compiled(a, b)
        eager_calls.extend([a.shape] * (len(compiled_calls) == before))
        return c

    gemmbench.assert_correct(gemm, ["32x32x32"], device="cpu")
    assert (len(compiled_calls) > 100, eager_calls) == (True, [])
