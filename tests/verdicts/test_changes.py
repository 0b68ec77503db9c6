import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.history import curves_of
from tests.histories import record

WRONG = {"status": "fail", "error": 1.05}


def changes(*records):
    return [change for curve in curves_of(records) for change in changes_of(curve)]


def summary(*records):
    minors = lambda *points: [point and point.version[1] for point in points]  # noqa: E731
    return [(c.kind, *minors(c.before, c.after, c.fixed_in)) for c in changes(*records)]


def test_a_fault_that_was_later_fixed_is_one_finding_over_all_its_shapes():
    history = [
        record(minor, problem=problem, **(WRONG if minor in (6, 7) else {}))
        for minor in (5, 6, 7, 8)
        for problem in ("1x2x3", "4x5x6")
    ]
    assert summary(*history) == [("broke", 5, 6, 8), ("fixed", 7, 8, None)]
    finding = changes(*history)[0].finding()
    assert finding["shapes"] == [[1, 2, 3], [4, 5, 6]]
    assert (finding["kind"], finding["before"], finding["after"]) == ("accuracy", 2e-3, 1.05)


def test_the_first_release_measured_can_be_wrong():
    assert summary(record(6, **WRONG)) == [("broke", None, 6, None)]


def test_a_skipped_release_neither_breaks_nor_fixes():
    history = [
        record(5),
        record(6, **WRONG),
        record(7, status="skipped"),
        record(8, status="crashed"),
    ]
    assert summary(*history) == [("broke", 5, 6, None)]


def test_a_faster_wrong_answer_is_never_a_win():
    assert summary(record(5), record(6, seconds=1e-4, **WRONG)) == [("broke", 5, 6, None)]


def test_wrong_on_purpose_is_quiet_until_it_turns_right():
    history = [record(5, expected_wrong=True, **WRONG), record(6, expected_wrong=True)]
    assert summary(*history) == [("turned right", 5, 6, None)]


def test_error_that_grows_inside_its_budget_is_found_and_reordering_is_not():
    assert summary(record(5, error=2e-7), record(6, error=1.4e-5)) == [
        ("less accurate", 5, 6, None)
    ]
    assert summary(record(5, error=1e-7), record(6, error=4e-7)) == []


def test_drift_of_the_clock_raises_no_alarm_and_a_step_in_the_ratio_does():
    assert summary(record(5), record(6, seconds=1.14e-3, control=1.14e-3)) == []
    history = [record(5), record(6, seconds=1.08e-3), record(7, seconds=1.08e-3), record(8)]
    assert summary(*history) == [("slower", 5, 6, 8), ("faster", 7, 8, None)]


def test_on_a_cpu_a_control_that_moved_alone_raises_no_alarm():
    assert summary(record(5, timer="clock"), record(6, timer="clock", seconds=1.9e-3)) == []
    assert summary(record(5, timer="clock"), record(6, timer="clock", control=3e-4)) == []
    assert (
        summary(record(5, timer="clock"), record(6, timer="clock", seconds=3e-3))[0][0] == "slower"
    )


@pytest.mark.parametrize("noise", [0.002, 0.02, 0.1])
def test_a_flat_noisy_history_has_almost_no_findings(noise):
    bias = random.Random(0)
    history = [record(minor, noise=noise, seconds=bias.gauss(1e-3, 5e-6)) for minor in range(300)]
    assert len(summary(*history)) <= (2 if noise == 0.1 else 0)


@pytest.mark.parametrize(
    "other", [{"machine": "another"}, {"curve": {"python": "3.13"}}, {"fingerprint": "edited"}]
)
def test_different_machines_stacks_and_kernels_are_never_joined(other):
    assert summary(record(5), record(6, seconds=9e-3, **other)) == []


@given(st.lists(st.booleans(), max_size=12), st.randoms())
def test_findings_cover_exactly_the_wrong_releases_in_any_order_of_storage(wrongs, order):
    history = [record(minor, **(WRONG if wrong else {})) for minor, wrong in enumerate(wrongs)]
    order.shuffle(history)
    covered = [
        minor
        for kind, _, first, fixed in summary(*history)
        for minor in range(first, fixed or len(wrongs))
        if kind == "broke"
    ]
    assert sorted(covered) == [minor for minor, wrong in enumerate(wrongs) if wrong]
