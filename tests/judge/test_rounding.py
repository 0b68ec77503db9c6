import torch
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.formats.base.draws import Draws
from gemmbench.judge.rounding import Rounding, narrowed, rounding_of


@given(st.integers(2, 22), st.sampled_from(["rounded", "truncated"]), st.integers(-60, 60))
def test_a_rounding_is_recognised_from_its_results(bits, mode, exponent):
    exact = Draws("cpu", bits).normal(32, 32) * 2.0**exponent
    assert rounding_of(narrowed(exact, Rounding(bits, mode)), exact) == (bits, mode)


def test_narrowing_agrees_with_torch():
    exact = Draws("cpu").normal(64, 64).float().double()
    assert torch.equal(narrowed(exact, Rounding(7, "rounded")), exact.bfloat16().double())


def test_noise_is_no_rounding():
    exact = Draws("cpu").normal(32, 32)
    assert rounding_of((exact + 0.01).bfloat16().double(), exact) is None
