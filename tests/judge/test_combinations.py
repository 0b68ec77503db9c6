"""Every format with every operation and epilogue: right kernels pass, and wrong ones fail."""

import ast
import re

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import gemmbench
from gemmbench.judge.probes import parts, repeats, sizes, values
from gemmbench.judge.sequence import judge_case, probe_kernel, recording
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.measurement import Measurement
from gemmbench.model.problem import DISTRIBUTIONS, Problem
from gemmbench.support.errors import UsageError
from tests.judge.declared import ACTIVATIONS, FORMATS, FP8, TWINS, twin

FURTHER = st.fixed_dictionaries(
    {},
    optional={
        "op": st.sampled_from(["batched", "grouped"]),
        "bias": st.just(True),
        "activation": st.sampled_from(list(ACTIVATIONS)),
        "accumulate": st.just(True),
        "fused": st.just(False),
        "out_dtype": st.sampled_from(["float32", "float16"]),
        "a_layout": st.just("column"),
        "b_layout": st.just("column"),
    },
)
FLAWS = {
    "zeros": lambda product: product * 0,
    "doubled": lambda product: product * 2,
    "NaN": lambda product: product * torch.nan,
    "columns swapped": lambda product: product.roll(1, 1),
    "last column lost": lambda product: torch.nn.functional.pad(product[:, :-1], (0, 1)),
    "noise": lambda product: product + 99 * torch.randn(product.shape),
}


def declarable(format, further, product=None):
    try:
        return KernelUnderTest(twin(format, product, **further), "cpu")
    except UsageError:
        assume(False)


@settings(max_examples=60)
@given(
    st.sampled_from(sorted(FORMATS)),
    FURTHER,
    st.tuples(st.integers(1, 40), st.integers(1, 140), st.integers(1, 300)),
    st.sampled_from(DISTRIBUTIONS),
)
def test_a_right_kernel_passes(format, further, sizes, distribution):
    tested = declarable(format, further)
    shape = tested.fit(*sizes)
    judge_case(tested, Problem(shape, distribution), outcome := Measurement(), thorough=True)
    with recording(tested, outcome):
        values.probe_range(tested, shape)
        values.probe_special_values(tested, shape)
        repeats.probe_stale_scales(tested, shape)
    assert outcome.status == "pass", outcome.reason


@pytest.mark.parametrize("format", FORMATS)
def test_a_right_kernel_passes_at_the_ends_of_its_scales_and_with_any_groups(format):
    tested = KernelUnderTest(twin(format, op="grouped", bias=True), "cpu")
    with recording(tested, outcome := Measurement()):
        parts.probe_range_of_scales(tested, tested.fit(16, 32, 32))
        sizes.probe_arrangements(tested, tested.fit(8, 8, 8))
    assert outcome.status == "pass", outcome.reason


@pytest.mark.gpu
@pytest.mark.parametrize("name", TWINS)
def test_a_right_kernel_passes_every_probe_on_a_gpu(name):
    outcome = probe_kernel(KernelUnderTest(TWINS[name], "cuda"))
    assert outcome.status == "pass", outcome.reason


@settings(max_examples=40)
@given(st.sampled_from(sorted(FORMATS)), FURTHER, st.sampled_from(sorted(FLAWS)))
def test_a_wrong_product_fails_and_is_not_put_down_to_the_epilogue(format, further, flaw):
    storage, right, _ = FORMATS[format]
    tested = declarable(format, further, lambda *operands: FLAWS[flaw](right(*operands)))
    problem = Problem(tested.fit(16, 16, 64))
    judge_case(tested, problem, outcome := Measurement(), thorough=True)
    assert outcome.status == "fail"
    assert outcome.fault not in ("bias", "activation", "unfused", "batch", "groups"), outcome.reason
    for key, value in re.findall(r'(?:declare|claim) (\w+)=("\w+"|\w+)', outcome.reason):
        gemmbench.kernel(**storage | further | {key: ast.literal_eval(value)})


@pytest.mark.parametrize(
    ("declared", "says"),
    [
        ({"dtype": "int8", "zero_point": True}, "needs scaling"),
        ({"dtype": "int8", "scaling": "block"}, "int8's scaling='block' is not one of tensor, row"),
        ({"dtype": "int8", "activation": "gelu"}, "does not give whole numbers"),
        ({"dtype": "int8", "scaling": "row", "out_dtype": "int32"}, "out_dtype='int32'"),
        ({"dtype": "int8", "weights": "uint4"}, "floating-point activations"),
        ({"dtype": "mxfp8", "weights": "mxfp4"}, "floating-point activations"),
        ({"dtype": "mxfp4", "scaling": "row"}, "scaling= is for"),
        ({"dtype": FP8, "zero_point": True}, "zero_point= is for dtype='int8'"),
        ({"dtype": FP8, "block": (1, 128, 128)}, 'block= is for scaling="block"'),
        ({"dtype": FP8, "scaling": "block", "block": (128, 128)}, "three positive whole numbers"),
        ({"dtype": FP8, "scaling": "block", "scale_dtype": "float16"}, "float32, e8m0"),
        ({"dtype": FP8, "scaling": "block", "weights": "int4"}, "A has no scale"),
        ({"dtype": FP8, "weights": "int8"}, "cannot hold"),
        ({"dtype": "bfloat16", "scale_dtype": "e8m0"}, "for the scales of FP8"),
        ({"dtype": "bfloat16", "weights": "mxfp4", "group": 64}, "group= is for"),
        ({"dtype": "bfloat16", "weights": "int8", "group": 64}, "group= is for"),
        ({"dtype": "nvfp4", "scale_dtype": "float32"}, "scale_dtype= is for"),
        ({"activation": "glu"}, "Did you mean gelu"),
        ({"activation": "relu", "accumulate": True}, "no place for activation="),
        ({"fused": False}, "fused=False is for"),
        ({"accumulate": True}, "has no such parameter"),
        ({"bias": True, "reference": print}, "Keep one"),
        ({"op": "grouped", "reference": print}, "Keep one"),
        ({"op": "batch"}, "Did you mean batched"),
        ({"a_layout": "transposed"}, "not one of row, column"),
        ({"shapes": "4x8x8x8"}, "takes no batches or groups"),
        ({"op": "batched", "shapes": "4x8x8x8-skewed"}, "takes no groups"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(declared, says):
    with pytest.raises(UsageError, match=re.escape(says)):
        gemmbench.kernel(**declared)(lambda a, b: None)
