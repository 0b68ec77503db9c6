"""Which steps are suspected, and what an answer makes of them."""

from dataclasses import replace

import pytest

from gemmbench.model.measurement import SideBySide
from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.history import curves_of
from gemmbench.verdicts.suspects import suspects_of
from tests.histories import commit, record

LAUNCHES = [{"name": "gemm"}]


def line(times, controls=None, *, commits=False, **fields):
    return [
        record(
            at,
            seconds=time * 1e-3,
            control=control * 1e-3,
            point=commit(at) if commits else None,
            **{"launches": LAUNCHES} | fields,
        )
        for at, (time, control) in enumerate(zip(times, controls or [1] * len(times), strict=True))
    ]


def answered(records, at, speed, ratio):
    against = records[at - 1].place.point.full_name
    answer = SideBySide(1, against, speed, ratio, ratio, ratio, 1e-3, 0.02, (ratio,), "", "")
    m = records[at].measurement
    records[at] = records[at]._replace(measurement=replace(m, side_by_side=(answer,)))
    return records


def suspected(records):
    (curve,) = curves_of(records)
    return [curve.points.index(suspect.after) for suspect in suspects_of(curve)]


def found(records):
    (curve,) = curves_of(records)
    index = curve.points.index
    return [(c.kind, index(c.after), c.fixed_in and index(c.fixed_in)) for c in changes_of(curve)]


def test_four_percent_is_suspected_and_then_seen():
    records = line([1, 1.01, 1.05, 1.05])
    assert (suspected(records), found(records)) == ([2], [])
    answered(records, 2, "worse", 1.042)
    assert (suspected(records), found(records)) == ([], [("slower", 2, None)])
    row = changes_of(curves_of(records)[0])[0].finding()
    assert row["after"] / row["before"] == pytest.approx(1.042) == row["side_by_side"]["ratio"]


@pytest.mark.parametrize("speed", ["same", "unclear"])
def test_a_step_that_the_control_made_goes(speed):
    records = line([1, 1], [1.15, 1])
    assert (suspected(records), found(records)) == ([1], [("perhaps slower", 1, None)])
    assert found(answered(records, 1, speed, 1.003)) == suspected(records) == []


def test_a_slowdown_that_the_control_hides_is_suspected():
    assert suspected(line([1, 1.08], [1, 1.08])) == [1]


def test_an_unclear_answer_leaves_the_stored_verdict_and_is_not_sought_again():
    records = answered(line([1, 1.3]), 1, "unclear", 1.01)
    assert (suspected(records), found(records)) == ([], [("slower", 1, None)])


def test_an_answer_is_of_its_own_two_points():
    first, middle, last = line([1, 1, 1.04])
    _, last = answered([first, last], 1, "worse", 1.04)
    assert (suspected([first, middle, last]), found([first, middle, last])) == ([2], [])


def test_a_settled_slowdown_is_fixed_by_a_settled_gain_and_not_by_its_control():
    records = line([1, 1.04, 1.04, 1.04, 1], [1, 1, 1.12, 1.12, 1.12])
    answered(answered(records, 1, "worse", 1.04), 2, "same", 1.0)
    assert found(records[:4]) == [("slower", 1, None)]
    assert found(answered(records, 4, "better", 1 / 1.04)) == [
        ("slower", 1, 4),
        ("faster", 4, None),
    ]


def test_on_a_cpu_both_the_time_and_the_ratio_must_move():
    assert suspected(line([1, 1.4, 1.4, 2], [1, 1.4, 1, 1], timer="clock", launches=[])) == [3]


@pytest.mark.parametrize(("step", "expected"), [(1.5, [1]), (1 / 1.5, [1]), (1.2, [])])
def test_scatter_on_a_cpu_raises_the_threshold_and_hides_no_larger_step(step, expected):
    scatter = [0.6e-3, 1e-3, 1.6e-3] * 4
    records = [
        record(at, timer="clock", samples=[time * s for s in scatter], control_samples=[1e-3] * 12)
        for at, time in enumerate([1, step])
    ]
    assert (suspected(records), found(records)) == (expected, [])


def test_on_a_long_line_only_steps_between_levels_are_suspected():
    records = line([1] * 5 + [1.04] + [1] * 6 + [1.04] * 12, commits=True)
    assert (suspected(records), found(records)) == ([12], [])
    assert found(answered(records, 12, "worse", 1.04)) == [("slower", 12, None)]


def test_on_a_long_line_a_large_step_is_found_once_or_refuted():
    records = line([1] * 12 + [1.2] * 12, commits=True)
    assert found(answered(records, 12, "worse", 1.19)) == [("slower", 12, None)]
    assert found(answered(records, 12, "same", 1.0)) == []


def test_a_slowdown_that_creeps_over_many_points_outlives_an_answer_for_one_pair():
    creep = [1] * 12 + [1.018**n for n in range(1, 4)] + [1.074] * 12
    records = line([time * (1 + 0.005 * (-1) ** at) for at, time in enumerate(creep)], commits=True)
    before = found(records)
    while waiting := suspected(records):
        answered(records, waiting[0], "same", 1.018)
    assert [kind for kind, *_ in found(records)] == [kind for kind, *_ in before] == ["slower"]
