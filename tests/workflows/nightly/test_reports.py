import signal

from gemmbench.cli.main import main
from gemmbench.verdicts.alarms import Alarm
from gemmbench.workflows.nightly import command
from gemmbench.workflows.nightly.rounds import Rounds


def test_a_report_outlasts_a_night_that_is_stopped_while_it_commits(tmp_path, monkeypatch):
    alarm = Alarm("1a2b", "cpu", "ours@", "mine", "broke", "point", None, "b", "b", {}, "It broke.")
    unsearched = [alarm]  # as the ledger has it, a search is made once

    def run(rounds):
        rounds.night.alarms.append(alarm)
        if unsearched:
            (rounds.reports / unsearched.pop().id).mkdir(parents=True)
            (rounds.reports / alarm.id / "README.md").write_text("the culprit")

    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(Rounds, "run", run)
    monkeypatch.setattr(command, "_commit", stop)
    assert main(["nightly", "--device", "cpu"]) == 130
    main(["nightly", "--device", "cpu", "--no-commit"])
    assert (tmp_path / "site/bisected/1a2b/README.md").read_text() == "the culprit"
