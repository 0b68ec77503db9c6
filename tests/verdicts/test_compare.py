import pytest

from gemmbench.model.measurement import Observed
from gemmbench.model.statistics import Estimate
from gemmbench.verdicts.compare import row_of, verdict_of, worst_first
from gemmbench.verdicts.followed import Followed
from gemmbench.verdicts.speed import Run, SpeedThreshold
from gemmbench.verdicts.totals import changes_by_kernel


def seen(error=1e-7, problem="512x512x2048", claim="float32", **fields):
    return Observed(kernel="k", problem=problem, claim=claim, errors={"relative": error}, **fields)


def row(old, new, ratio=1.0, seconds=1.0, changed=None):
    runs = [Run(Estimate(ratio, ratio * 0.999, ratio * 1.001), seconds, seconds * ratio)] * 3
    return row_of(old, new, runs, SpeedThreshold.of("cuda", None, 1), changed)


@pytest.mark.parametrize(
    ("old", "new", "claim", "change"),
    [
        (1.5e-7, 1.1e-6, "float32", "same"),  # pairwise sums against one long chain
        (2.0e-7, 1.4e-5, "tf32x3", "worse"),
        (2.9e-4, 7.7e-4, "tf32", "worse"),  # truncated, where it was rounded
        (1.66e-3, 2.35e-3, "bfloat16", "worse"),  # rounded twice
        (1.66e-3, 1.67e-3, "bfloat16", "same"),
        (7.7e-4, 2.9e-4, "tf32", "better"),
    ],
)
def test_only_growth_beyond_reordering_is_worse(old, new, claim, change):
    assert row(seen(old, claim=claim), seen(new, claim=claim)).accuracy.change == change


def test_what_was_skipped_or_wrong_is_never_safe():
    right, wrong, skipped = seen(), seen(1, status="fail"), seen(status="skipped")
    fine = row(right, right)
    assert verdict_of([fine, row(skipped, skipped)])[0] == "safe"
    for rows in ([row(skipped, skipped)], [fine, row(right, skipped)], [fine, row(wrong, wrong)]):
        assert verdict_of(rows)[0] == "inconclusive"


def test_a_known_case_that_turns_right_is_not_slower_for_it():
    right, wrong = seen(expected_wrong=True), seen(1, status="fail", expected_wrong=True)
    mended = row(wrong, right, ratio=1.34)
    assert (mended.accuracy.change, mended.speed.change) == ("better", "skipped")
    assert verdict_of([mended])[0] == "safe"
    assert row(wrong, wrong, ratio=1.34).speed.change == "worse"


def test_only_a_kernel_that_used_the_change_counts():
    plain, user = seen(used=["torch"]), seen(used=["torch", "triton"])
    assert verdict_of([row(plain, plain, changed={"triton"})])[0] == "inconclusive"
    assert verdict_of([row(user, user, changed={"triton"})])[0] == "safe"


def test_the_notes_say_what_came_with_a_slowdown():
    def launch(name, spill):
        return [{"name": name, "registers": 255, "spill_bytes": spill, "shared_bytes": 0}]

    old = seen(launches=launch("nvjet_a", 0), tuned={"gemm": "BLOCK: 64"})
    assert row(old, seen(launches=launch("nvjet_b", 0))).notes == [
        "it launches nvjet_b, in place of nvjet_a"
    ]
    assert row(old, seen(launches=launch("nvjet_a", 96), tuned={"gemm": "BLOCK: 32"})).notes == [
        "gemm is autotuned to (BLOCK: 32), from (BLOCK: 64)",
        "spilled bytes went from 0 to 96",
    ]


def test_a_models_total_weighs_each_shape_by_its_count():
    small, large = seen(problem="1x1x1", calls=30), seen(problem="2x2x2", calls=1)
    rows = [row(small, small, ratio=2), row(large, large, seconds=10)]
    assert changes_by_kernel(rows) == {"k": (40, 70, 2)}


def test_what_moves_a_models_total_most_comes_first_but_after_what_is_wrong():
    often, seldom, gain = (seen(problem=f"{n}x1x1", calls=n) for n in (100, 1, 50))
    rows = [
        row(seldom, seldom, ratio=10),
        row(gain, gain, ratio=0.25),
        row(often, often, ratio=2),
        row(seen(calls=2), seen(1, status="fail", calls=2)),
    ]
    assert [r.new.calls for r in sorted(rows, key=worst_first)] == [2, 100, 50, 1]


def test_a_reproducer_takes_the_tile_of_the_shape_that_shows_the_fault():
    probed = seen(status="fail", by_probe=True, failed_shape="3x(1+0+4)x67x131")
    assert tuple(Followed(row(probed, seen()), "fixed").shape) == (5, 67, 131)
    assert tuple(Followed(row(seen(), seen(), ratio=2), "slower").shape) == (512, 512, 2048)
