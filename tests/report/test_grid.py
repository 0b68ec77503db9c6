from gemmbench.report.site.grid import grid_of
from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.history import curves_of
from tests.histories import PROBED, WRONG, commit, record


def grid(*records):
    (curve,) = curves_of(records)
    return grid_of(curve, changes_of(curve))


def states(made, kernel="gemm"):
    return [cell.state for cell in made.rows[kernel]]


def test_a_finding_marks_every_release_until_its_fix():
    made = grid(
        *(record(1), record(2, seconds=2e-3), record(3, seconds=2e-3), record(4, **WRONG)),
        *(record(5, status="crashed"), record(6, status="skipped"), record(7)),
        *(record(8, error=1e-2), record(9, error=1e-2)),
    )
    assert states(made) == [
        *("right", "slower", "slower", "wrong", "failed", "not measured", "right"),
        *("less accurate", "less accurate"),
    ]
    assert (made.pin.point.release, made.pin.degraded) == ("3.9.0", ["gemm"])
    assert made.flawless.release == "3.7.0"


def test_a_release_that_skipped_the_broken_problem_is_not_recommended():
    history = [record(minor, problem="1x1x1") for minor in (5, 6, 7)]
    made = grid(*history, record(5), record(6, **WRONG), record(7, status="skipped"))
    assert states(made) == ["right", "wrong", "not measured"]
    assert (made.pin.point.release, made.pin.broken) == ("3.5.0", [])


def test_a_release_measured_for_one_kernel_of_many_is_not_recommended():
    made = grid(*(record(5, kernel=name) for name in "abc"), record(6, kernel="a"))
    assert made.pin.point.release == "3.5.0"


def test_when_no_release_is_right_the_pin_names_what_is_broken_and_its_row_comes_first():
    made = grid(*(record(5, kernel="a"), record(5, kernel="z", **WRONG)))
    assert (made.pin.broken, list(made.rows), made.flawless) == (["z"], ["z", "a"], None)


def test_wrong_on_purpose_does_not_stop_a_pin():
    made = grid(record(5, expected_wrong=True, **WRONG))
    assert (states(made), made.pin.broken) == (["wrong on purpose"], [])


def test_a_long_line_folds_into_runs_in_which_nothing_changed():
    history = [record(i, point=commit(i), **(WRONG if 30 <= i < 40 else {})) for i in range(100)]
    made = grid(*history, *(record(i, point=commit(i), kernel="rare") for i in (5, 70)))
    assert [len(column.points) for column in made.columns] == [30, 10, 60]
    assert states(made) == ["right", "wrong", "right"]
    assert states(made, "rare") == ["right", "not measured", "right"]


def test_a_line_that_changes_at_every_commit_keeps_its_newest_columns():
    made = grid(*(record(i, point=commit(i), **(WRONG if i % 2 else {})) for i in range(100)))
    assert (made.left_out, len(made.columns), made.columns[-1].points) == (40, 60, [commit(99)])


def test_a_lightly_judged_point_is_never_shown_as_right():
    made = grid(record(1, probes="none"), record(2, **PROBED), record(3, probes="quick"))
    assert states(made) == ["lightly judged", "wrong", "lightly judged"]
    assert (made.pin.point.release, made.pin.lightly_judged) == ("3.1.0", ["gemm"])
