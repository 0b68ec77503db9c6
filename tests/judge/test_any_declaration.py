"""Whatever a wrong kernel declares, the judge fails it, with advice that can be followed."""

import ast
import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import gemmbench
from gemmbench import formats
from gemmbench.judge.sequence import judge_case, probe_kernel
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.measurement import Measurement
from gemmbench.model.problem import Problem
from tests.judge.correct import keep_bits

STORAGE = [
    *({"dtype": dtype} for dtype in formats.floats()),
    {"dtype": "float32", "precision": "tf32"},
    {"dtype": "float32", "precision": "bfloat16"},
    {"dtype": "float8_e4m3fn", "scaling": "row", "strided_scales": True},
    {"dtype": "float8_e4m3fn", "fast_accumulation": True},
    {"dtype": "float8_e5m2", "b_dtype": "float8_e4m3fn"},
    {"dtype": "bfloat16", "weights": "int4"},
    {"dtype": "float16", "weights": "int4", "zeros": False, "group": 64, "scale_dtype": "float32"},
]
FURTHER = st.fixed_dictionaries(
    {},
    optional={
        "out_dtype": st.sampled_from(formats.outputs()[:3]),
        "b_layout": st.just("column"),
        "contiguous": st.just(True),
        "deterministic": st.just(False),
        "special_values": st.just(False),
        "reuses_output": st.just(True),
        "align": st.sampled_from([8, (1, 16, 32)]),
        "shapes": st.just("32x64x256"),
    },
)
FLAWS = {
    "zeros": lambda a, b: (a @ b) * 0,
    "NaN": lambda a, b: (a @ b) * torch.nan,
    "infinity": lambda a, b: (a @ b) + torch.inf,
    "doubled": lambda a, b: 2 * a @ b,
    "a lost product": lambda a, b: a[:, :-1] @ b[:-1],
    "rows swapped": lambda a, b: (a @ b).roll(1, 0),
    "one element": lambda a, b: (a @ b).put(torch.tensor(5), a.new_tensor(7777)),
    "noise": lambda a, b: a @ b + torch.randn(len(a), b.shape[1]) * 50,
    "one bit": lambda a, b: keep_bits(a.float(), 1).double() @ b,
    "a narrow sum": lambda a, b: keep_bits((a @ b).float(), 3),
    "another shape": lambda a, b: (a @ b)[:-1],
}


@settings(max_examples=50)
@given(
    st.sampled_from(STORAGE),
    FURTHER,
    st.sampled_from(["plain", "reference", "inputs"]),
    st.sampled_from(sorted(FLAWS)),
)
@pytest.mark.slow
def test_a_wrong_kernel_fails_and_advice_names_nothing_refused(storage, further, own, flaw):
    declared = storage | further
    plain = gemmbench.kernel(**declared)(print).operation
    names = list(plain.random(Problem.parse("1x1x128"), "cpu", 0))

    def matrices(*operands):
        return plain.format.matrices(dict(zip(names, operands, strict=True)))

    def inputs(m, n, k, device):
        seed = int(torch.randint(2**31, ()))
        return tuple(plain.random(Problem.parse(f"{m}x{n}x{k}"), device, seed).values())

    def wrong(*operands):
        return FLAWS[flaw](*matrices(*operands)).to(plain.output.dtype)

    if own != "plain":
        declared["reference"] = lambda *operands: torch.mm(*matrices(*operands))
    if own == "inputs":
        declared["inputs"] = inputs
    tested = KernelUnderTest(gemmbench.kernel(**declared)(wrong), "cpu")
    judge_case(tested, Problem.parse("32x64x256"), outcome := Measurement(), thorough=True)
    if not outcome.wrong:
        outcome = probe_kernel(tested)
    assert outcome.status == "fail"
    for key, value in re.findall(r'(?:declare|claim) (\w+)=("\w+"|\w+)', outcome.reason):
        gemmbench.kernel(**declared | {key: ast.literal_eval(value)})(wrong)
