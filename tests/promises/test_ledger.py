"""What the first release's nights found out is still found, and is not measured again."""

import shutil
from pathlib import Path

from gemmbench import store
from gemmbench.model.measurement import Case
from gemmbench.model.problem import Problem
from gemmbench.model.spec import Spec
from gemmbench.store.ledger import Culprit, Ledger, Recheck, Worse
from gemmbench.workflows.nightly.following import FollowedLine
from gemmbench.workflows.nightly.recheck import Rechecker

RESULTS = Path(__file__).with_name("format1") / "nightly/results"
BROKE = Recheck([Worse("mine", "32x32x32", "broke", "relative error 1.6e-3, from 1.0e-7,")])
CULPRIT = Culprit(
    "a6d99e150bbce2737f8b409105b5da7c44b0aff7", "372d583c8232489b370c5a273abb184cd04909ff"
)


def test_questions_keep_their_keys_and_answers(tmp_path):
    results = shutil.copytree(RESULTS, tmp_path / "results")
    ledger = Ledger(results)
    assert ledger.rechecks == {"fdb045e9b7a44e5614b2": BROKE}
    assert ledger.culprits == {"ff946e12226819bebd53": CULPRIT}

    (first, m), (last, _) = sorted(store.read_all(results).records, key=lambda r: r.place.point)
    spec = Spec(m.kernel, "float32", "float32", "float32", fingerprint=m.fingerprint)
    case, good, bad = Case(spec, Problem.parse(m.problem)), first.point, last.point
    line = FollowedLine("ours@", [good, bad], {}, None, [case], "cpu", last)
    # With no project and no jobs, it could measure nothing.
    rechecker = Rechecker(None, None, ledger, line, 0, tmp_path)
    assert rechecker.compare(good, bad, [case], "accuracy") == BROKE
    assert rechecker.bisect("report", good, bad, case, "broke") == CULPRIT


def test_its_lines_are_written_as_they_were(tmp_path):
    (stored,) = RESULTS.glob("nightly-*.jsonl")
    old, new = Ledger(RESULTS), Ledger(tmp_path)
    (alarm,) = old.alarms.values()
    new.add_recheck(alarm.machine, *old.rechecks.popitem())
    new.add_culprit(alarm.machine, *old.culprits.popitem())
    new.add_alarm(alarm)
    assert (tmp_path / stored.name).read_text() == stored.read_text()
