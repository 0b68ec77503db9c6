"""Every command gives the same answer to "less accurate", and "slower" follows the evidence."""

import math
import random
from collections import Counter

import pytest

from gemmbench.model.history import Place, Stored
from gemmbench.model.measurement import Observed
from gemmbench.model.point import Point
from gemmbench.model.statistics import Estimate
from gemmbench.verdicts import followed
from gemmbench.verdicts.alarms import Alarm, growth
from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.compare import row_of
from gemmbench.verdicts.history import curves_of
from gemmbench.verdicts.slowdown import Evidence, exactly, is_slower
from gemmbench.verdicts.speed import Run, SpeedThreshold
from gemmbench.verdicts.stack_changes import worsened

GPU = SpeedThreshold.of("cuda", None, 1)
FLOAT64 = {"accumulator_bits": 52, "accumulator_truncates": False, "bits": 52}
FLOAT32 = {"accumulator_truncates": False, "bits": 23}
BFLOAT16 = {"accumulator_truncates": True, "bits": 7}
TF32X3 = {"accumulator_truncates": True, "bits": 23}
FIRST_RELEASE = {"bits": 7}


def seen(error, problem="512x512x2048", **fields):
    return Observed(kernel="k", problem=problem, errors={"relative": error}, **fields)


def curve_of(*measurements):
    places = (Place("gpu", {}, Point("cutlass", (3, minor))) for minor in range(len(measurements)))
    (curve,) = curves_of(map(Stored, places, measurements))
    return curve


def grows_at_night(old, new):
    accepted, now = (
        Alarm("id", "gpu", "l", "k", "broke", "point", "a", "b", "c", {m.problem: m.error}, "")
        for m in (old, new)
    )
    return bool(growth(accepted, now, curve_of(old, new)))


def answers(old, new):
    """Whether each command finds the new side less accurate."""
    row = row_of(old, new, [], GPU, None)
    searches = [change for change in followed.changes_in([row]) if change.kind == "broke"]
    return {
        "compare": row.accuracy.change == "worse",
        "track": "less accurate" in [change.kind for change in changes_of(curve_of(old, new))],
        "nightly's growth": grows_at_night(old, new),
        "nightly's update": bool(worsened([old], [new])),
        "bisect": any((one.mark(old), one.mark(new)) == ("good", "bad") for one in searches),
    }


@pytest.mark.parametrize(
    ("old", "new", "case", "worse"),
    [
        (1.66e-3, 2.35e-3, BFLOAT16, True),  # rounded twice
        (1.66e-3, 2.35e-3, FIRST_RELEASE, True),
        (1.66e-3, 1.75e-3, BFLOAT16, False),
        (1.66e-3, 2.35e-3, BFLOAT16 | {"problem": "3x3x2048"}, False),  # nine roundings' luck
        (1.5e-7, 1.1e-6, FLOAT32, False),  # pairwise sums against one long chain
        (2e-7, 1.4e-5, FLOAT32, True),
        (2e-7, 1.4e-5, BFLOAT16, False),  # a float32 output, with K no longer split
        (2e-7, 1.4e-5, TF32X3, True),  # the same chain, under a claim that rules it out
        (2e-7, 1.4e-5, FIRST_RELEASE, True),  # as that release found
        (2e-16, 2e-15, FLOAT64, False),
        (0, 2e-15, FLOAT64, False),  # it had summed in the reference's own order
        (2e-16, 1e-13, FLOAT64, True),
        (2e-16, 2.5e-8, FLOAT64, True),  # one pass through float32
        (0, 0, FLOAT64, False),
    ],
)
def test_every_command_draws_the_line_in_the_same_place(old, new, case, worse):
    found = answers(seen(old, **case), seen(new, **case))
    assert found == dict.fromkeys(found, worse)


def test_the_commands_agree_on_any_case():
    draw, tally = random.Random(0), Counter()
    for _ in range(1500):
        case = draw.choice([FLOAT64, FLOAT32, BFLOAT16, TF32X3, FIRST_RELEASE])
        problem = "x".join(str(round(2 ** draw.uniform(0, 14))) for _ in "mnk")
        error = 2 ** draw.uniform(-case.get("accumulator_bits", 23) - 2, -6)
        old, new = (seen(e, problem, **case) for e in (error, error * 2 ** draw.uniform(-1, 2)))
        found = answers(old, new)
        assert len(set(found.values())) == 1, (old, new, found)
        assert not found["compare"] or new.error > old.error
        tally[found["compare"]] += 1
    assert min(tally[True], tally[False]) > 300


def test_a_file_of_the_first_release_takes_its_neighbours_accumulator():
    short, long = seen(2e-7, **FIRST_RELEASE), seen(1.4e-5, **BFLOAT16)
    assert not changes_of(curve_of(short, long, short))


@pytest.mark.parametrize(
    ("fault", "factor", "worse"),
    [("input-bits", 1.41, True), ("scales", 1.05, False), ("race", 1.41, False), ("race", 3, True)],
)
def test_a_wrong_result_gets_worse_alike_in_compare_and_at_night(fault, factor, worse):
    old, new = (seen(1.66e-3 * by, status="fail", fault=fault) for by in (1, factor))
    assert row_of(old, new, [], GPU, None).accuracy.change == ("worse" if worse else "unclear")
    assert grows_at_night(old, new) == worse


@pytest.mark.parametrize(
    ("evidence", "threshold"),
    [
        (Evidence(on_gpu=True, paired=True, noise=0.05), 0.02),
        (Evidence(on_gpu=True, paired=True, chosen=0.01), 0.01),
        (Evidence(on_gpu=True, controlled=True, seconds=1e-3), 0.05),
        (Evidence(on_gpu=True, controlled=True, seconds=1e-5), 0.10),
        (Evidence(on_gpu=True), 0.20),
        (Evidence(paired=True), 0.10),
        (Evidence(paired=True, noise=0.05), 0.15),
        (Evidence(paired=True, noise=0.5), 0.25),
        (Evidence(controlled=True), 1.0),
    ],
)
def test_better_evidence_shows_a_smaller_slowdown(evidence, threshold):
    over = 1 + 1.01 * threshold
    assert is_slower(exactly(over), evidence)
    assert not is_slower(exactly(1 + 0.99 * threshold), evidence)
    assert not is_slower(Estimate(over, 0.999, 2 * over), evidence)


@pytest.mark.parametrize(("ends", "kind"), [(1.21, "slower"), (1 / 1.21, "faster")])
def test_a_search_marks_a_time_by_its_side_of_halfway(ends, kind):
    row = row_of(seen(1e-3), seen(1e-3), [Run(exactly(ends), 1, ends)] * 3, GPU, None)
    (search,) = followed.changes_in([row])
    halfway = math.sqrt(ends)
    ratios = [exactly(1), Estimate(halfway * 1.01, halfway * 0.99, halfway * 1.02), exactly(ends)]
    assert (search.kind, *map(search.mark_ratio, ratios)) == (kind, "good", "unknown", "bad")
