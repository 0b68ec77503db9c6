"""The whole procedure, on seeded noise with drift, outliers, and a bias in each process."""

import math
import random
from collections import Counter

import pytest

from gemmbench.model.statistics import student_tail
from gemmbench.verdicts.speed import SpeedThreshold, is_open, is_settled, speed_of

GPU = SpeedThreshold.of("cuda", None, 300)
FINE = SpeedThreshold.of("cuda", 0.01, 40)


def one_run(draw, speed_threshold, ratio, noise, bias):
    factors, samples, clock = (1, ratio * math.exp(draw.gauss(0, bias))), ([], []), 1.0
    while len(samples[0]) < 80:
        seconds = ([], [])
        for side in (0, 1, 1, 0) if len(samples[0]) % 2 else (1, 0, 0, 1):
            clock *= 1.001  # 14% over a few dozen rounds
            spike = draw.uniform(1.2, 5) if draw.random() < 0.08 else 1
            seconds[side].append(factors[side] * clock * spike * math.exp(draw.gauss(0, noise)))
        for kept, two in zip(samples, seconds, strict=True):
            kept.append(min(two))
        if is_settled(*samples, speed_threshold):
            break
    return speed_threshold.run(*samples)


def verdicts(count, ratio, speed_threshold=GPU, noise=0.004, bias=0.003, order=1, **disturbed):
    draw, found = random.Random(0), []
    for _ in range(count):
        runs = []
        while not runs or is_open(runs, speed_threshold):
            seen = ratio / order if len(runs) % 2 else ratio * order  # by who allocates first
            runs.append(one_run(draw, speed_threshold, seen, noise, bias)._replace(**disturbed))
        found.append(speed_of(runs, speed_threshold))
    return found


def tally(*arguments, **options):
    return Counter(speed.change for speed in verdicts(*arguments, **options))


@pytest.mark.parametrize("bias", [0.003, 0.012])
def test_a_stack_against_itself_is_never_worse(bias):
    counts = tally(600, 1.0, bias=bias)
    assert counts["worse"] == 0
    assert counts["unclear"] <= 12


def test_three_percent_is_caught_and_one_percent_is_not():
    assert tally(100, 1.03)["worse"] >= 98
    assert tally(100, 1.01)["same"] == 100
    assert tally(20, 1 / 1.05)["better"] == 20


@pytest.mark.parametrize("bias", [0.003, 0.005])
def test_a_threshold_of_one_percent_catches_one_and_a_half(bias):
    assert tally(40, 1.015, FINE, noise=0.001, bias=bias)["worse"] >= 36


def test_a_threshold_of_one_percent_raises_no_false_alarm():
    assert tally(500, 1.0, FINE, noise=0.001, bias=0.005)["worse"] == 0


def test_a_bias_that_follows_the_order_of_allocating_is_taken_out():
    assert tally(20, 1.03, order=1.03) == {"worse": 20}  # from 1.06 to 1.00 and back
    assert tally(20, 1.0, order=1.03) == {"same": 20}
    for order in (1.03, 1 / 1.03, 1 / 1.015):
        assert tally(10, 1.015, FINE, noise=0.001, order=order) == {"worse": 10}
        assert tally(10, 1.0, FINE, noise=0.001, order=order) == {"same": 10}


def test_a_slowdown_that_one_pair_of_workers_mostly_hides_is_measured_again():
    def first(ratio):
        return [GPU.run([1.0] * 14, [ratio] * 14)]

    assert is_open(first(1.011), GPU)
    assert not is_open(first(1.005), GPU)
    assert not is_open(first(0.989), GPU)


def test_a_cpu_raises_its_threshold_with_its_noise():
    noisy = {"speed_threshold": SpeedThreshold.of("cpu", None, 10), "noise": 0.15, "bias": 0.04}
    same = verdicts(100, 1.0, **noisy)
    assert {speed.change for speed in same} == {"same"}
    assert 0.10 < max(speed.threshold for speed in same) <= 0.25
    assert tally(50, 1.5, **noisy)["worse"] == 50


def test_a_gain_that_every_run_shows_is_not_called_the_same():
    cpu, runs = SpeedThreshold.of("cpu", None, 10), []
    while not runs or is_open(runs, cpu):
        ratio = (0.59, 0.28, 0.31)[len(runs) % 3]  # the old side's workers keep to one of two times
        runs.append(cpu.run([1.0] * 14, [ratio * (0.9, 1.1)[i % 2] for i in range(14)]))
    assert speed_of(runs, cpu).change == "better"


@pytest.mark.parametrize("bias", [0.01, 0.02])
def test_a_clear_gain_is_found_as_often_as_the_same_loss(bias):
    assert tally(100, 1 / 1.08, bias=bias)["better"] >= tally(100, 1.08, bias=bias)["worse"] - 5


def test_too_much_noise_is_unclear_with_its_reason():
    (speed,) = verdicts(1, 1.0, noise=0.3, throttled="the GPU was throttled by heat")
    assert speed.change == "unclear"
    assert "scatter" in speed.reason and "heat" in speed.reason


@pytest.mark.parametrize(("threshold", "text"), [(0.005, "0.5%"), (0.015, "1.5%"), (0.02, "2%")])
def test_the_reason_gives_the_threshold_that_was_asked_for(threshold, text):
    (speed,) = verdicts(1, 1.0, SpeedThreshold.of("cuda", threshold, 40), noise=0.3)
    assert speed.reason.endswith(f"rule out {text}")


def test_a_shared_gpu_clears_nothing_however_steady():
    (speed,) = verdicts(1, 1.0, crowded="another process")
    assert (speed.change, speed.reason) == ("unclear", "another process")


@pytest.mark.parametrize(("t", "freedom"), [(12.706, 1), (4.303, 2), (3.182, 3), (2.571, 5)])
def test_the_tail_of_students_t_matches_its_table(t, freedom):
    assert student_tail(t, freedom) == pytest.approx(0.025, abs=1e-4)
