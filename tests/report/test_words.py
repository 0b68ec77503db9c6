import re

from hypothesis import given, settings
from hypothesis import strategies as st

from gemmbench.report import words
from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.history import curves_of
from tests.histories import record

UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6}


def sentences(*records):
    return [words.sentence(change) for change in changes_of(curves_of(records)[0])]


def test_a_factor_is_that_of_the_times_and_the_controls_part_is_said():
    old = record(7, seconds=1.15e-3, control=1e-3, noise=0)
    assert sentences(old, record(8, seconds=1.3e-3, control=1.056e-3, noise=0)) == [
        "gemm is 13% slower in cutlass-3.8.0 than cutlass-3.7.0: 1.15 ms to 1.3 ms "
        "(its control: 1 ms to 1.06 ms, so 7% slower against cublas) at 128x128x128."
    ]


def test_rounding_a_few_microseconds_does_not_change_the_size_of_a_step():
    (said,) = sentences(record(1, seconds=2.04e-6, noise=0), record(2, seconds=2.36e-6, noise=0))
    assert "is 16% slower" in said and "2.04 µs to 2.36 µs" in said


def test_a_slowdown_whose_worst_shape_recovered_says_which_shapes_are_left():
    def said(*last):
        times = {"1x1x1": (1, 3, last[0]), "2x2x2": (1, 1.2, last[1]), "3x3x3": (1, 1.5, last[2])}
        history = [
            record(minor, problem=problem, seconds=ms * 1e-3, noise=0)
            for problem, own in times.items()
            for minor, ms in enumerate(own, start=5)
        ]
        return sentences(*history)[0].partition(" at 1x1x1 and 2 more.")[2]

    assert said(1, 1.2, 1.5) == (
        " Fixed in cutlass-3.7.0 at 1x1x1, but not at 3x3x3 (then 50% slower) and 1 more."
    )
    assert said(1, 1.2, 1) == (
        " Fixed in cutlass-3.7.0 at 1x1x1, but not at 2x2x2 (then 20% slower)."
    )
    assert said(1, 1, 1) == " Fixed in cutlass-3.7.0."
    assert said(3, 1, 1) == ""


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.floats(2e-6, 3), st.floats(0.2, 5), st.floats(0.7, 1.4))
def test_a_sentences_factor_always_agrees_with_its_times(seconds, step, drift):
    old = record(1, seconds=seconds, noise=0)
    for said in sentences(old, record(2, seconds=seconds * step, control=drift * 1e-3, noise=0)):
        claim, figures = said.split(": ", 1)
        before, after = (float(n) * UNITS[u] for n, u in re.findall(r"([\d.]+) (.?s)", figures)[:2])
        factor = after / before if "slower" in claim else before / after
        if size := re.search(r"([\d.]+)([%×])", claim):
            stated = float(size[1]) if size[2] == "×" else 1 + float(size[1]) / 100
            assert abs(stated - factor) < 0.0051
        else:
            assert factor < 1.006 and "against cublas" in figures
