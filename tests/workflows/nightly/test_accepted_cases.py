"""Nights after a change was accepted from a comparison."""

import pytest

from gemmbench.verdicts.changes import short_id
from gemmbench.workflows.accepted import alarms_on_record
from gemmbench.workflows.config import Config
from tests.histories import WRONG
from tests.workflows.nightly.test_watch import SLOW, world  # noqa: F401

SLOWER, FAULT = {"slower": 1.3}, {"error": 1.05, "fault": "wrong"}
ACCEPTED = ("point", "accepted")


@pytest.fixture
def nights(world):  # noqa: F811
    def accept(size, old=2, new=3, **between):
        key = f"{short_id('gemm', world.problems[0])}-{len(world.accepted_cases)}"
        between = between or {"cutlass": [f"3.{old}.0", f"3.{new}.0"]}
        world.accepted_cases[key] = {"format": 1, "why": "on purpose", "between": between, **size}

    world.accept_case = accept
    return world


@pytest.mark.parametrize(
    ("fault", "size", "grown"), [(SLOW, SLOWER, {"seconds": 1.34e-3}), (WRONG, FAULT, {"error": 2})]
)
def test_it_raises_no_alarm_until_it_grows(nights, fault, size, grown):
    nights.accept_case(size)
    nights.add(3, fault)
    for _ in range(2):
        assert nights.night() == ("safe", [ACCEPTED])
    assert nights.commands == [("compare", 2, 3)] and nights.alarms[0].note == "on purpose"
    for cases, state in ((nights.accepted_cases, "accepted"), ({}, "")):
        config = Config(nights.folder, None, {"gemmbench": {"accepted_cases": cases}})
        assert [alarm.state for alarm in alarms_on_record(config)] == [state]
    nights.add(4, fault | grown)
    assert nights.night() == ("regressed", [("growth", "confirmed")])
    nights.accept_case(size | {"error": 2} if fault is WRONG else {"slower": 1.031}, 3, 4)
    assert nights.night() == ("safe", [("growth", "accepted")])


def test_it_hides_no_step_before_or_after_it(nights):
    nights.accept_case(SLOWER, 3, 4)
    for minor, seconds in ((3, 1.2e-3), (4, 1.56e-3), (5, 1.9e-3)):
        nights.add(minor, {"seconds": seconds})
    nights.night()
    assert [alarm.state for alarm in nights.alarms] == ["confirmed", "accepted", "confirmed"]


@pytest.mark.parametrize(("last", "first_state"), [(1.3e-3, "accepted"), (1.45e-3, "confirmed")])
def test_the_steps_within_it_must_fit_in_it_together(nights, last, first_state):
    nights.accept_case(SLOWER, 2, 4)
    nights.add(3, {"seconds": 1.15e-3})
    nights.add(4, {"seconds": last})
    nights.night()
    assert [alarm.state for alarm in nights.alarms] == ["accepted", first_state]
    assert first_state == "accepted" or "more than was accepted" in nights.alarms[1].note


def test_one_that_only_the_pin_shows_is_accepted_too(nights):
    nights.accept_case({"slower": 1.03})
    nights.add(3, {"seconds": 1.03e-3})
    assert nights.night(pin=1) == ("safe", [("pin", "accepted")])
    nights.add(4, {"seconds": 1.06e-3})
    assert nights.night(pin=1) == ("regressed", [("pin", "confirmed")])


@pytest.mark.parametrize(
    ("fault", "size", "state"),
    [(SLOW, SLOWER, "accepted"), (SLOW, {"slower": 1.05}, "confirmed"), (WRONG, FAULT, "accepted")],
)
def test_an_accepted_upgrade_stays_accepted_when_the_runner_gets_it(nights, fault, size, state):
    nights.accept_case(size, torch=["2.11", "2.12"])
    nights.update(fault, torch="2.12")
    assert nights.night()[1] == [("stack", state)]


def test_a_fault_that_was_merged_before_the_first_night_is_accepted(nights):
    nights.records.clear()
    nights.add(2, WRONG)
    nights.accept_case(FAULT, 0, 1)
    assert nights.night() == ("safe", [ACCEPTED])


def test_noise_leaves_it_open_and_raises_no_alarm(nights):
    nights.accept_case({"slower": 1.2})
    nights.add(3, SLOW)
    nights.noisy = True
    assert nights.night() == ("inconclusive", [("point", "unconfirmed")])
