import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.model.statistics import median_estimate, ratio_estimate


@given(st.lists(st.floats(1e-9, 1e3), min_size=1, max_size=80))
def test_the_interval_holds_the_median_and_stays_within_the_samples(samples):
    estimate = median_estimate(samples)
    assert min(samples) <= estimate.low <= estimate.value <= estimate.high <= max(samples)


@pytest.mark.parametrize("count", [6, 15, 60])
def test_the_interval_covers_the_true_median_of_skewed_noise(count):
    draw = random.Random(count)
    estimates = [
        median_estimate([draw.lognormvariate(0, 1) for _ in range(count)]) for _ in range(2000)
    ]
    assert 0.94 < sum(e.low <= 1 <= e.high for e in estimates) / len(estimates) < 0.985


def test_a_ratio_ignores_drift_and_an_outlier():
    controls = [1 + step / 100 for step in range(20)]
    samples = [1.03 * control for control in controls]
    samples[7] *= 10
    assert tuple(ratio_estimate(samples, controls)) == pytest.approx((1.03,) * 3)
