import pytest
import torch

import gemmbench
from gemmbench.judge.sequence import judge_case
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.measurement import Measurement
from gemmbench.model.problem import Problem


def split_k(parts):
    """As cuBLAS may do it: each part is summed in float32, and added to the narrow output."""

    def gemm(a, b):
        out = a.new_zeros(len(a), b.shape[1])
        step = max(32, -(-len(b) // parts))
        for start in range(0, len(b), step):
            out += (a[:, start : start + step].float() @ b[start : start + step].float()).to(
                a.dtype
            )
        return out

    return gemm


def narrow_throughout(a, b):
    out = a.new_zeros(len(a), b.shape[1])
    for start in range(0, len(b), 2):
        out += (a[:, start : start + 2].float() @ b[start : start + 2].float()).to(a.dtype)
    return out


def truncated(a, b):
    return ((a.float() @ b.float()).view(torch.int32) & -(1 << 16)).view(torch.float32).bfloat16()


def judged(function, dtype, problem="16x64x4096", **declared):
    tested = KernelUnderTest(gemmbench.kernel(dtype, **declared)(function), "cpu")
    judge_case(tested, Problem.parse(problem), outcome := Measurement(), thorough=True)
    return outcome


@pytest.mark.parametrize("problem", ["16x64x4096", "16x64x4096-uniform"])
@pytest.mark.parametrize(("dtype", "parts"), [("bfloat16", 2), ("bfloat16", 64), ("float16", 64)])
def test_narrow_partial_sums_pass_only_where_they_are_allowed(dtype, parts, problem):
    assert judged(split_k(parts), dtype, problem, narrow_sums="partial").status == "pass"
    assert judged(split_k(parts), dtype, problem).status == "fail"


@pytest.mark.parametrize("function", [narrow_throughout, truncated])
def test_allowing_them_allows_nothing_else(function):
    outcome = judged(function, "bfloat16", "16x64x256", narrow_sums="partial")
    assert "not rounded once" in outcome.reason


def test_a_float16_accumulator_passes_where_all_sums_may_be_narrow():
    assert judged(narrow_throughout, "float16", "16x64x1024", narrow_sums="all").status == "pass"
