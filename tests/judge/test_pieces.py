"""Shapes whose reference does not fit, on a device that is made to look small."""

import pytest
import torch

import gemmbench
from gemmbench.judge import memory
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.model.faults import Undecided
from gemmbench.model.problem import Problem
from gemmbench.timing.measure import measure_case
from tests.judge.correct import CORRECT
from tests.judge.planted import PLANTED


@pytest.fixture(autouse=True)
def small_device(monkeypatch):
    monkeypatch.setattr(memory, "_room", lambda device: 2**26)


def measured(kernel, problem="1500x1280x128"):
    return measure_case(KernelUnderTest(kernel, "cpu"), Problem.parse(problem))


@pytest.mark.parametrize(
    "name", ["library_order", "int4_dequantised_first", "fp8_promoted", "accumulates_in_place"]
)
def test_a_right_kernel_passes_and_is_timed(name):
    m = measured(CORRECT[name])
    assert (m.status, bool(m.samples), m.control) == ("pass", True, "")
    assert 0 < m.error < 0.01


def test_one_wrong_element_in_the_far_corner_is_found():
    @gemmbench.kernel()
    def gemm(a, b):
        c = a @ b
        c[1499:, 1279:] += 1
        return c

    assert "element [1499, 1279] is" in measured(gemm).reason


def test_a_fault_that_needs_no_such_size_keeps_its_diagnosis():
    assert measured(PLANTED["truncated_tf32"].kernel).fault == "input-bits"


def test_what_cannot_be_judged_is_undecided():
    with pytest.raises(Undecided, match="needs about"):
        measured(CORRECT["library_order"], "8192x8192x8")
    mixes_columns = gemmbench.kernel(reference=lambda a, b: torch.softmax(a @ b, 1))(print)
    with pytest.raises(Undecided, match="cannot be judged in pieces"):
        measured(mixes_columns)
