"""Histories whose points were held to different probes."""

from dataclasses import replace

import pytest

from gemmbench.model.measurement import Case, Measurement
from gemmbench.model.problem import Problem
from gemmbench.model.spec import Spec
from gemmbench.report import track, words
from gemmbench.verdicts.changes import changes_of
from gemmbench.verdicts.history import curves_of
from gemmbench.verdicts.probing import completed, lacking_cases
from tests.histories import PROBED, UNDECIDED, WRONG, record
from tests.verdicts.test_changes import changes, summary

NONE, QUICK = {"probes": "none"}, {"probes": "quick"}
CRASHED = {"status": "crashed", "errors": {}, "samples": [], "control_samples": []}


def history(*points):
    return [record(minor, **fields) for minor, fields in enumerate(points, start=1)]


@pytest.mark.parametrize(
    ("fields", "for_a_full_run", "for_a_quick_run"),
    [
        ({}, False, False),
        (QUICK, True, False),
        (NONE, True, True),
        (UNDECIDED, True, True),
        (WRONG | NONE, False, False),
        ({"status": "skipped"} | NONE, False, False),
    ],
)
def test_what_a_point_lacks(fields, for_a_full_run, for_a_quick_run):
    m = record(1, **fields).measurement
    case = Case(Spec("gemm", *["float32"] * 3, fingerprint="f"), Problem.parse(m.problem))
    lacks = [bool(lacking_cases([case], {m.key: m}, quick=quick)) for quick in (False, True)]
    assert lacks == [for_a_full_run, for_a_quick_run]


@pytest.mark.parametrize(
    ("points", "found"),
    [
        ([NONE, PROBED, QUICK], [("broke", None, 2, None)]),
        ([{}, NONE, PROBED, NONE, {}], [("broke", 1, 3, 5), ("fixed", 3, 5, None)]),
        ([QUICK, PROBED | QUICK, QUICK], [("broke", 1, 2, 3), ("fixed", 2, 3, None)]),
        ([NONE, WRONG, NONE], [("broke", 1, 2, 3), ("fixed", 2, 3, None)]),
        ([PROBED, WRONG | NONE, NONE], [("broke", None, 1, None), ("broke", 1, 2, 3)]),
        ([NONE, {"status": "fail"}], [("broke", None, 2, None)]),
        ([NONE, CRASHED | {"failed_shape": "67x131x97"}], [("broke", None, 2, None)]),
        ([NONE, CRASHED | {"failed_shape": "128x128x128"}], [("broke", 1, 2, None)]),
        ([{}, PROBED | {"seconds": 5e-4}], [("broke", 1, 2, None)]),
        ([{}, UNDECIDED, {}], []),
    ],
)
def test_a_light_pass_neither_starts_nor_ends_a_fault_that_it_could_hide(points, found):
    assert sorted(summary(*history(*points)), key=lambda change: change[2]) == found


def test_a_probes_fault_is_put_in_words_that_fit_its_small_error():
    (change,) = changes(*history(NONE, PROBED))
    assert words.sentence(change) == (
        "gemm is wrong from cutlass-3.2.0 (earlier points are lightly judged, and may be wrong "
        "too): a probe shows it, while the relative error is 2.0e-3, at 128x128x128."
    )


def test_findings_keep_their_ids_when_every_point_turns_out_to_fail_a_probe():
    points = ({}, {"seconds": 2e-3}, {"seconds": 2e-3, "error": 1e-2}, WRONG)
    before = history(*(fields | NONE for fields in points))
    after = [
        r._replace(measurement=completed(r.measurement, Measurement(**PROBED), quick=False))
        for r in before[:3]
    ]
    old, new = ({change.id for change in changes(*h)} for h in (before, [*after, before[3]]))
    assert len(old) == 3 and old < new


def test_a_case_that_cannot_be_judged_again_keeps_its_pass_and_stays_light():
    stored = record(1, **NONE).measurement
    again = completed(stored, Measurement(**UNDECIDED), quick=False)
    assert again == replace(stored, not_probed=["all: it ran out of memory"])


def test_track_marks_light_points_and_notes_changed_bits():
    records = history(
        *({"digest": "a"}, {"digest": "a"}, {"digest": "b"}, NONE),
        *({"digest": "c", "error": 1e-2}, {"digest": "d", **PROBED}, UNDECIDED),
    )
    (curve,) = curves_of(records)
    result = track.TrackResult(
        curve.points, curve.points, {}, [(curve, changes_of(curve))], None, {}
    )
    report, text = track.as_json(result), track.for_terminal(result)
    assert [(row["before"], row["after"]) for row in report["bits_changed"]] == [
        ("cutlass-3.2.0", "cutlass-3.3.0")
    ]
    assert [row["point"] for row in report["lightly_judged"]] == ["cutlass-3.4.0"]
    assert [row["point"] for row in report["undecided"]] == ["cutlass-3.7.0"]
    assert text.count("× ?") == 1 and "(probe) WRONG" in text and "not judged" in text
    assert "gemm gives other bits in cutlass-3.3.0 than cutlass-3.2.0" in text


def test_a_fault_that_takes_anothers_place_is_told_with_its_own_diagnosis():
    tail, nan = PROBED | {"fault": "edge"}, PROBED | {"fault": "range", "reason": "It gives NaN."}
    found = changes(*history(nan, {}, tail, tail, nan, tail, {}, CRASHED))
    told = {c.after.version[1]: words.diagnoses(c) for c in found if c.kind == "broke"}
    assert told == {
        1: ["It gives NaN."],
        3: ["It drops the tail of K.", "In cutlass-3.5.0 the fault is another. It gives NaN."],
        8: [],
    }
