"""Nights on made-up histories. Fresh measurements are read from the same made-up truth."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from gemmbench.model.history import Place
from gemmbench.model.measurement import Case
from gemmbench.model.point import Point
from gemmbench.model.problem import Problem
from gemmbench.model.spec import Spec
from gemmbench.model.statistics import Estimate
from gemmbench.report.bisect import Bisection, Boundary
from gemmbench.store.ledger import Ledger
from gemmbench.verdicts.accuracy import Accuracy
from gemmbench.verdicts.alarms import Alarm, Night, covering
from gemmbench.verdicts.compare import Row
from gemmbench.verdicts.speed import Run, Speed
from gemmbench.workflows.accepted.register import Register
from gemmbench.workflows.config import Config
from gemmbench.workflows.nightly.following import FollowedLine, StoredLine
from gemmbench.workflows.nightly.recheck import Pair, Rechecker
from gemmbench.workflows.nightly.rounds import Rounds
from gemmbench.workflows.nightly.watch import Watch
from gemmbench.workflows.request import Request
from tests.histories import PROBED, UNDECIDED, WRONG, commit, record

SPEC = Spec("gemm", "bfloat16", "bfloat16", "bfloat16", fingerprint="f")
SLOW = {"seconds": 1.3e-3}


def point(minor):
    return Point("cutlass", (3, minor, 0))


class World:
    """`truth` gives the fields of each point's measurement, on the current stack."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.records, self.truth, self.commands = folder, [], {}, []
        self.driver, self.torch, self.noisy, self.accepted = "570.1", "2.11", False, {}
        self.problems, self.quick, self.accepted_cases = ["128x128x128"], False, {}
        monkeypatch.setattr(Rechecker, "_run", lambda _, name, task: task(folder))
        monkeypatch.setattr(Pair, "compare", lambda pair, *_: self.compare(pair))
        monkeypatch.setattr(Pair, "bisect", lambda pair, *_: self.bisect(pair))
        monkeypatch.setattr("gemmbench.workflows.nightly.following.find_gpu", lambda: self)

    @property
    def curve(self):
        return {"driver": self.driver.split(".")[0], "torch": self.torch}

    def measured(self, minor, problem, **fluke):
        stack = {"driver": self.driver, "torch": self.torch}
        fields = {"stack": stack, "measured_at": f"{len(self.records):04}", **self.truth[minor]}
        return record(minor, curve=self.curve, problem=problem, **fields | fluke)

    def add(self, minor, fields=None, **fluke):
        self.truth[minor] = fields or {}
        self.records += [self.measured(minor, problem, **fluke) for problem in self.problems]

    def measure_again(self, point, cases, deadline):
        return [self.measured(point.version[1], str(case.problem)).measurement for case in cases]

    def row(self, old, new, problem):
        old, new = (self.measured(minor, problem).measurement for minor in (old, new))
        ratio = Estimate(*[new.time.value / old.time.value] * 3)
        change = "unclear" if self.noisy else "worse" if ratio.value > 1.02 else "same"
        accuracy = Accuracy(("unclear" if old.wrong else "worse") if new.wrong else "same")
        if old.undecided or new.undecided:
            accuracy, change = Accuracy("skipped"), "skipped"
        runs = [Run(ratio, old.time.value, new.time.value)]
        return Row(old, new, accuracy, Speed(change, ratio, 0.02, "too noisy"), runs, False)

    def compare(self, pair):
        old, new = pair.old.version[1], pair.new.version[1]
        self.commands.append(("compare", old, new))
        return [self.row(old, new, str(case.problem)) for case in pair.cases]

    def bisect(self, pair):
        old, new = pair.old.version[1], pair.new.version[1]
        self.commands.append(("bisect", old, new))
        bad = next(n for n in sorted(self.truth) if n > old and self.truth[n] != self.truth[old])
        kind = "slower" if "seconds" in self.truth[bad] else "broke"
        boundary = Boundary(point(bad - 1), point(bad), [], [])
        return Bisection(kind, boundary, None, True, False, {}, [], None)

    def line(self, pin=None):
        points = list(map(point, sorted(self.truth)))
        cases = [Case(SPEC, Problem.parse(problem)) for problem in self.problems]
        known, place = {str(p): p for p in points}, Place("gpu", self.curve, points[-1])
        return FollowedLine(
            "cutlass", points, known, pin and point(pin), cases, "cuda", place, self.quick
        )

    def night(self, pin=None):
        line = self.line(pin)
        project = SimpleNamespace(
            config=None,
            request=Request(),
            suites=[SimpleNamespace(kernels_file=None)],
            cases=lambda *_: line.cases,
            catalog=SimpleNamespace(repositories={}),
        )
        rechecker = Rechecker(project, self, Ledger(self.folder), line, float("inf"), self.folder)
        ours = {"nightly": {"accepted": self.accepted}, "accepted_cases": self.accepted_cases}
        register = Register(Config(self.folder, None, {"gemmbench": ours}), project.catalog)
        self.watch = Watch(rechecker, StoredLine(line, self.records), register)
        self.watch.run()
        self.alarms = self.watch.found.alarms
        return self.watch.found.verdict, [(alarm.cause, alarm.state) for alarm in self.alarms]

    def accept(self):
        self.accepted |= {a.id: "known" for a in self.alarms if a.state == "confirmed"}

    def update(self, fields=None, **stack):
        """Measures what the agenda then asks for. `fields` change every point alike."""
        vars(self).update(stack)
        self.truth = {minor: {**own, **(fields or {})} for minor, own in self.truth.items()}
        agenda = StoredLine(self.line(), self.records).agenda()
        for minor in (p.version[1] for p in (*agenda.urgent, *agenda.backlog)):
            self.add(minor, self.truth[minor])
        return [p.version[1] for p in agenda.urgent], agenda.backlog


@pytest.fixture
def world(tmp_path, monkeypatch):
    world = World(tmp_path, monkeypatch)
    world.add(1)
    world.add(2)
    return world


@pytest.mark.parametrize("fault", [WRONG, SLOW])
def test_a_regression_alarms_until_a_later_release_fixes_it(world, fault):
    assert world.night() == ("safe", [])
    world.add(3, fault)
    for _ in range(2):
        assert world.night() == ("regressed", [("point", "confirmed")])
    assert world.commands == [("compare", 2, 3), ("bisect", 2, 3)]
    world.add(4)
    assert world.night() == ("safe", [("point", "fixed")])


def test_a_fluke_raises_no_alarm_and_hides_no_later_regression(world):
    world.add(3, **SLOW)
    assert world.night() == ("safe", [("point", "refuted")])
    world.add(4, SLOW)
    assert world.night() == ("regressed", [("point", "confirmed")])
    assert world.alarms[0].culprit == "cutlass-3.4.0"


def test_a_finding_that_noise_leaves_open_is_inconclusive_and_is_tried_again(world):
    world.add(3, SLOW)
    world.noisy = True
    assert world.night() == ("inconclusive", [("point", "unconfirmed")])
    world.noisy = False
    assert world.night()[0] == "regressed"


def test_a_kernel_that_was_never_right_alarms(world):
    world.records.clear()
    world.add(1, WRONG)
    world.add(2, WRONG)
    assert world.night() == ("regressed", [("point", "confirmed")])


@pytest.mark.parametrize(
    ("fault", "grown"),
    [
        (WRONG, {**WRONG, "error": 2}),
        (WRONG, {"status": "crashed", "errors": {}}),
        (SLOW, {"seconds": 1.34e-3}),  # too little for a step in history
    ],
)
def test_an_accepted_finding_alarms_again_when_it_grows(world, fault, grown):
    world.add(3, fault)
    world.night()
    world.accept()
    world.add(4, fault)
    assert world.night() == ("safe", [("point", "accepted")])
    world.add(5, grown)
    assert world.night() == ("regressed", [("growth", "confirmed")])
    assert world.alarms[0].culprit == "cutlass-3.5.0"
    world.accept()
    assert world.night() == ("safe", [("growth", "accepted")])


def test_an_accepted_finding_alarms_again_when_it_spreads(world):
    world.add(3, WRONG)
    world.night()
    world.accept()
    world.problems.append("64x64x64")
    world.records += [world.measured(minor, "64x64x64") for minor in world.truth]
    assert world.night() == ("regressed", [("growth", "confirmed")])


@pytest.mark.parametrize(
    ("change", "subject", "covered"),
    [("broke", "Narrow it", True), ("broke", "Another", False), ("slower", "Narrow it", False)],
)
def test_an_accepted_fault_is_known_by_its_commits_subject_after_a_rebase(change, subject, covered):
    def alarm(at, subject):
        return Alarm(at, "gpu", "l@", "gemm", change, "point", "a", at, at, {}, "", subject=subject)

    points = {"a": commit(1), "rebased": commit(2)}
    found = covering(alarm("rebased", subject), [alarm("gone", "Narrow it")], points)
    assert bool(found) == covered


def test_accepting_one_finding_accepts_no_other(world):
    world.add(3, SLOW)
    world.night()
    world.accept()
    world.add(4, {"seconds": 2e-3})
    assert world.night() == ("regressed", [("point", "confirmed"), ("point", "accepted")])


def test_bisect_looks_inside_a_gap_and_filling_it_keeps_the_acceptance(world):
    world.truth |= {3: {}, 4: SLOW}
    world.add(5, SLOW)
    world.night()
    assert world.watch.culprits == [point(3), point(4)]
    world.accept()
    world.add(3)
    world.add(4, SLOW)
    assert world.night() == ("safe", [("point", "accepted")])
    assert world.alarms[0].id not in world.accepted


def test_the_pin_shows_a_creep_that_no_step_does_and_repeats_no_finding(world):
    for minor in (3, 4, 5):
        world.add(minor, {"seconds": 1e-3 * 1.03 ** (minor - 2)})
    assert world.night() == ("safe", [])
    assert world.night(pin=2) == ("regressed", [("pin", "confirmed")])
    world.add(6, {"seconds": 2e-3})
    assert world.night(pin=2) == ("regressed", [("point", "confirmed")])


@pytest.mark.parametrize("driver", ["580.1", "570.2"])
@pytest.mark.parametrize("fault", [WRONG, SLOW, {**SLOW, "control": 1.3e-3}])
def test_an_update_is_named_as_the_cause_and_a_second_does_not_clear_it(world, driver, fault):
    world.update(fault, driver=driver)
    assert world.night() == ("regressed", [("stack", "confirmed")])
    assert f"driver from 570.1 to {driver}" in world.alarms[0].sentence
    world.update(driver="590.1")
    assert world.night() == ("regressed", [("stack", "confirmed")])
    world.accept()
    assert world.night() == ("safe", [("stack", "accepted")])


def test_an_update_raises_no_alarm_for_a_faster_control_or_a_fluke(world):
    world.update({"control": 0.8e-3}, torch="2.12")
    assert world.night() == ("safe", [])
    world.update(driver="580.1")
    place, last = world.records.pop()
    world.records.append(world.records[0]._make((place, replace(last, samples=[1.0] * 12))))
    assert world.night() == ("safe", [])


def test_an_update_neither_silences_an_open_finding_nor_revives_an_accepted_one(world):
    for minor in (3, 4, 5):
        world.add(minor, SLOW)
    assert world.update(driver="580.1") == ([5, 3, 2], [])
    assert world.night() == ("regressed", [("point", "confirmed")])
    world.accept()
    world.update(driver="590.1")
    assert world.night() == ("safe", [("point", "accepted")])


def test_the_quick_probes_do_not_refute_what_all_of_them_found(world, monkeypatch):
    asked = []
    monkeypatch.setattr(
        Pair, "compare", lambda p, *_: asked.append(p.request.quick) or world.compare(p)
    )
    world.quick = True
    world.add(3, PROBED)
    world.add(4, {"probes": "quick"})
    assert world.night() == ("regressed", [("point", "confirmed")])
    assert world.night(pin=1)[0] == "regressed" and asked == [False, True]


def test_a_case_that_cannot_be_judged_again_refutes_nothing(world):
    world.add(3, **WRONG)
    world.truth[2] = UNDECIDED
    assert world.night() == ("inconclusive", [("point", "unconfirmed")])
    assert "out of memory" in world.alarms[0].note


def test_an_update_after_which_a_case_cannot_be_judged_is_in_doubt(world):
    world.update(UNDECIDED, driver="570.2")
    assert world.night() == ("inconclusive", [])


def test_a_slowdown_is_confirmed_beside_a_failed_probe_but_not_as_the_price_of_its_fix(world):
    world.add(3, PROBED)
    world.add(4, PROBED | SLOW)
    assert world.night() == ("regressed", [("point", "confirmed")] * 2)
    world.records.pop()
    world.add(4, SLOW)
    assert world.night() == ("safe", [("point", "refuted"), ("point", "fixed")])


def test_a_failed_probe_on_one_more_shape_is_no_growth(world):
    world.add(3, PROBED)
    world.night()
    world.accept()
    world.problems.append("64x64x64")
    world.records += [world.measured(minor, "64x64x64") for minor in world.truth]
    assert world.night() == ("safe", [("point", "accepted")])


@pytest.mark.parametrize("newest", [UNDECIDED, {"probes": "none"}])
def test_what_was_not_judged_in_full_is_on_the_agenda_and_keeps_the_night_in_doubt(world, newest):
    world.problems.append("64x64x64")
    world.records += [world.measured(minor, "64x64x64") for minor in world.truth]
    world.add(3, {"probes": "quick"})
    world.add(4)
    world.records[-1] = world.measured(4, "64x64x64", **newest)
    assert StoredLine(world.line(), world.records).agenda() == ([point(4)], [point(3)])
    rounds = Rounds(None, None, None, Night(), 0, 0, world.folder, world.records)
    rounds._weigh_the_newest(world.line())
    assert rounds.night.verdict == "inconclusive" and point(3) in rounds.night.lightly_judged


def test_a_damaged_line_of_the_ledger_is_named_and_kept(world, capsys):
    path = world.folder / "nightly-gpu.jsonl"
    path.write_text("<<<<<<< HEAD\n")
    world.add(3, WRONG)
    assert world.night()[0] == "regressed"
    assert path.read_text().startswith("<<<<<<< HEAD\n{") and "damaged" in capsys.readouterr().err
