import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.report import words
from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.history import curves_of
from tests.histories import WRONG, NoisyHistory, commit, record

RELAUNCHED = {"launches": [{"registers": 255}]}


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
def test_a_flat_noisy_history_has_no_findings(noise):
    bias = random.Random(0)
    history = [record(minor, noise=noise, seconds=bias.gauss(1e-3, 5e-6)) for minor in range(300)]
    assert len(summary(*history)) == 0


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


def test_a_wrong_answer_comes_before_a_crash_and_a_large_slowdown_before_a_small_one():
    later = {
        "a": {"seconds": 1.1e-3},
        "b": {"seconds": 3e-3},
        "c": {"status": "crashed", "errors": {}},
        "d": WRONG,
    }
    history = [record(5, kernel=name) for name in later] + [record(7, kernel="d")]
    history += [record(6, kernel=name, **fields) for name, fields in later.items()]
    assert [c.kernel for c in changes(*history) if c.is_regression] == ["d", "c", "b", "a"]


@pytest.mark.parametrize(
    ("later", "problems", "expected"),
    [
        ({"seconds": 1.07e-3}, 1, ["perhaps slower"]),
        ({"seconds": 0.93e-3}, 1, []),
        ({"control": 0.93e-3}, 1, []),
        ({"seconds": 1.07e-3}, 2, ["slower"]),
        ({"control": 0.93e-3}, 2, []),
        ({"control": 1.07e-3}, 2, []),
        ({"control": 0.85e-3}, 2, ["perhaps slower"]),
        ({"seconds": 1.12e-3}, 1, ["slower"]),
        ({"seconds": 1.07e-3, **RELAUNCHED}, 1, ["slower"]),
        ({"seconds": 1.05e-3, "control": 0.95e-3, **RELAUNCHED}, 1, ["slower"]),
        ({"control": 0.93e-3, **RELAUNCHED}, 2, ["perhaps slower"]),
        ({"control": 1.15e-3, **RELAUNCHED}, 2, []),
        ({"seconds": 1.02e-3, "control": 0.87e-3}, 1, ["perhaps slower"]),
    ],
)
def test_a_small_step_needs_a_second_problem_or_another_launch(later, problems, expected):
    cases = [{"problem": f"{m + 1}x2x3", "launches": [{"registers": 168}]} for m in range(problems)]
    history = [record(5, **case) for case in cases] + [record(6, **case | later) for case in cases]
    assert [change.kind for change in changes(*history)] == expected


@pytest.mark.parametrize(
    ("problems", "samples"),
    [
        (("1x2x3", "1x2x3-uniform"), [1.07e-3] * 8),
        (("1x2x3", "4x5x6"), [1.03e-3] * 3 + [1.07e-3] * 5),
    ],
    ids=["one shape twice", "a clock that fell while sampling"],
)
def test_two_weak_signs_of_a_small_step_leave_it_unclear(problems, samples):
    cases = [{"problem": problem, "launches": [{"registers": 168}]} for problem in problems]
    later = {"samples": samples, "control_samples": [1e-3] * 8}
    history = [record(5, **case) for case in cases] + [record(6, **case | later) for case in cases]
    assert [change.kind for change in changes(*history)] == ["perhaps slower"]


def test_a_control_that_met_the_power_limit_at_one_release_does_not_make_the_next_slower():
    throttled = {
        "samples": [212e-6] * 18 + [219e-6] * 9 + [222e-6] * 19,
        "control_samples": [161e-6] * 18 + [177e-6] * 9 + [185e-6] * 19,
        "launches": [{"registers": 168}],
    }
    later = record(6, seconds=213.5e-6, control=160.6e-6, **RELAUNCHED)
    assert not changes(record(5, **throttled), later)


def test_a_step_that_the_control_made_gives_the_controls_times():
    def said(**later):
        (change,) = changes(record(5, noise=0, **RELAUNCHED), record(6, noise=0, **later))
        return words.sentence_parts(change)[1]

    assert said(control=0.8e-3) == (
        "1 ms to 1 ms (its control: 1 ms to 800.0 µs, so 25% slower against cublas) at 128x128x128"
    )
    assert said(seconds=2e-3) == "1 ms to 2 ms at 128x128x128"


def commits(factors, count=200, bias=0.01, **fields):
    """`factors` maps positions, or ranges of them, to how many times slower they are."""
    draw, seconds = random.Random(str(fields)), [1e-3] * count
    for where, factor in factors.items():
        for position in where if isinstance(where, range) else [where]:
            seconds[position] *= factor
    return [
        record(position, point=commit(position), seconds=mean * draw.gauss(1, bias), **fields)
        for position, mean in enumerate(seconds)
    ]


def positions(*records):
    at = lambda point: point and point.version[0]  # noqa: E731
    return [(c.kind, at(c.after), at(c.fixed_in)) for c in changes(*records)]


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        ({100: 3}, []),
        ({100: 0.5}, []),
        ({100: 1.3, 101: 1.3}, []),
        ({100: 1.3, 101: 1.3, 103: 1.2}, []),
        ({198: 1.3}, []),
        ({range(100, 200): 1.03}, []),
        ({range(100, 200): 1.08}, [("slower", 100, None)]),
        ({range(100, 200): 1.2, 98: 1.2, 150: 0.8}, [("slower", 100, None)]),
        ({range(100, 103): 1.2}, [("slower", 100, 103), ("faster", 103, None)]),
        ({range(1, 200): 1.2}, [("slower", 1, None)]),
        ({199: 1.1}, [("slower", 199, None)]),
        ({199: 1.1, 50: 1.3}, [("slower", 199, None)]),
        ({199: 2, 50: 1.3, 90: 1.3}, [("slower", 199, None)]),
        ({199: 1.2, 50: 1.3, 90: 1.3}, [("perhaps slower", 199, None)]),
        ({range(198, 200): 1.2, 50: 1.3, 90: 1.3}, [("slower", 198, None)]),
    ],
)
def test_a_long_line_tells_steps_from_outliers(factors, expected):
    assert positions(*commits(factors)) == expected


def test_a_second_shape_bears_out_a_step_at_the_newest_point():
    factors = {199: 1.2, 50: 1.3, 90: 1.3}
    (doubted,) = changes(*commits(factors))
    (sure,) = changes(*commits(factors), *commits({199: 1.2}, problem="1x2x3"))
    assert (doubted.kind, sure.kind, sure.after) == ("perhaps slower", "slower", commit(199))
    assert doubted.finding()["id"] == sure.finding()["id"]


def test_an_outlier_beside_a_step_does_not_split_its_shapes():
    history = commits({range(99, 151): 1.3}) + commits({range(100, 150): 1.3}, problem="1x2x3")
    assert positions(*history) == [("slower", 100, 150), ("faster", 150, None)]


def test_a_step_is_sized_by_the_levels_and_not_by_a_spoiled_neighbour():
    (change,) = changes(*commits({range(100, 200): 1.2, 100: 1.5}))
    finding = change.finding()
    assert finding["after"] / finding["before"] == pytest.approx(1.2, abs=0.02)
    assert finding["first_bad_commit"] == commit(100).commit
    assert finding["fixed_in_commit"] is None


def test_a_wrong_answer_that_lasts_one_commit_of_a_long_line_is_found():
    history = commits({})
    history[100] = record(100, point=commit(100), **WRONG)
    assert positions(*history) == [("broke", 100, 101), ("fixed", 101, None)]


@pytest.mark.parametrize("count", [5, 40])
def test_a_slowdown_that_lasts_one_release_is_found(count):
    history = [record(minor, seconds=1.1e-3 if minor == 2 else 1e-3) for minor in range(count)]
    assert summary(*history) == [("slower", 1, 2, 3), ("faster", 2, 3, None)]


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_history_raises_no_false_alarm_and_hides_no_fault(seed):
    history = NoisyHistory(points=400, kernels=6, problems=4, seed=seed, rounds=2)
    found = changes(*history.records())
    false, _ = history.score(c.finding() for c in found if c.is_regression)
    _, missed = history.score(c.finding() for c in found if c.kind.endswith("slower"))
    assert (false, missed) == (set(), set())
