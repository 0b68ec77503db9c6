import math

from hypothesis import given
from hypothesis import strategies as st

from gemmbench.verdicts.search import bracket, likely_points, next_point, steps_left


def searched(truth):
    marks = {0: "good", len(truth) - 1: "bad"}
    while (index := next_point(marks)) is not None:
        assert index not in marks and index == likely_points(marks, 3)[0]
        marks[index] = truth[index]
    return marks


@given(st.integers(1, 600), st.integers(1, 600))
def test_it_halves_the_range_and_knows_how_long_that_takes(good, bad):
    marks = searched(["good"] * good + ["bad"] * bad)
    promised = steps_left({0: "good", good + bad - 1: "bad"})
    assert bracket(marks) == (good - 1, good)
    assert len(marks) - 2 <= promised == math.ceil(math.log2(good + bad - 1))


@given(st.integers(1, 40), st.integers(1, 40), st.sets(st.integers(1, 78)))
def test_points_that_cannot_tell_leave_the_narrowest_range(good, bad, broken):
    truth = ["good"] * good + ["bad"] * bad
    truth[1:-1] = ["unknown" if i in broken else truth[i] for i in range(1, len(truth) - 1)]
    assert bracket(searched(truth)) == bracket(dict(enumerate(truth)))


@given(st.lists(st.sampled_from(["good", "bad", "unknown"]), max_size=60))
def test_a_fault_that_comes_and_goes_still_ends_at_a_real_boundary(middle):
    truth = ["good", *middle, "bad"]
    first, last = bracket(searched(truth))
    assert truth[first : last + 1] == ["good", *["unknown"] * (last - first - 1), "bad"]


def test_a_long_broken_stretch_beside_the_boundary_is_not_walked_through():
    truth = ["good"] * 300 + ["unknown"] * 400 + ["good"] * 100 + ["bad"] * 200
    assert len(searched(truth)) < 20


def test_a_few_scattered_broken_points_cost_about_one_step_each():
    truth = ["good"] * 41 + ["bad"] * 23
    for index in (15, 31, 32, 47):
        truth[index] = "unknown"
    assert len(searched(truth)) <= 2 + 6 + 4


def test_the_likely_points_are_those_of_each_outcome_in_turn():
    assert likely_points({0: "good", 8: "bad"}, 3) == [4, 6, 2]
    assert sorted(likely_points({0: "good", 8: "bad"}, 100)) == list(range(1, 8))
    assert likely_points({0: "good", 1: "bad"}, 3) == []
