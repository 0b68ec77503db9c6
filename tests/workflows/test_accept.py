"""Accepting, in real repositories. The rows are made up, so that no worker starts."""

import json
import re
import shlex
import subprocess
from dataclasses import replace

import pytest

from gemmbench import store
from gemmbench.cli.parser import parse
from gemmbench.model.point import Point
from gemmbench.report.comparison import Comparison, as_json, as_markdown, for_terminal
from gemmbench.stacks.differences import Differences, Loaded
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import UsageError
from gemmbench.workflows import compare as workflow
from gemmbench.workflows.accepted import alarms_on_record
from gemmbench.workflows.accepted.alarms import findings
from gemmbench.workflows.config import load_config
from gemmbench.workflows.context import context_of
from gemmbench.workflows.request import Request
from tests.histories import record
from tests.repositories import Repo
from tests.verdicts.test_compare import row, seen

CONFIG = """{
    // Ours.
    "version": 1, "project": "ours", "repo": ".", "benchmark_dir": "",
    "plugins": [".gemmbench.asv_plugin"], "dvcs": "gemmbench",
    "environment_type": "gemmbench" // not conda
}
"""
WRONG = {"status": "fail", "fault": "input-bits"}


def slower(ratio, **fields):
    return row(seen(**fields), seen(**fields), ratio)


def narrowed(error=1e-3, **fields):
    return row(seen(), seen(error, **WRONG | fields))


def run(*words):
    arguments = parse(words)
    return arguments.run(arguments, Request())


class Gate:
    def __init__(self, folder, monkeypatch):
        self.repo, self.monkeypatch = Repo(folder), monkeypatch
        self.config = folder / "asv.conf.json"
        self.repo.commit({"asv.conf.json": CONFIG, "impl.py": "first\n" + "\n" * 9})
        self.repo.git("switch", "-c", "change")
        self.edit("changed\n" + "\n" * 9)
        monkeypatch.chdir(folder)

    def edit(self, text):
        return self.repo.commit({"impl.py": text})

    def compare(self, old, new, *rows, options=()):
        def made_up(context, *sides, **_):
            facts = [
                {p.line: p.release for p in s.points if not p.commit} | s.variables for s in sides
            ]
            loaded = [
                Loaded(side.name, Stack(tuple(side.points)), {"cpu": "a CPU", **own}, {}, None)
                for side, own in zip(sides, facts, strict=True)
            ]
            listed = {name: (facts[0].get(name, "absent"), facts[1][name]) for name in facts[1]}
            return Comparison(*loaded, Differences(listed, None, []), list(rows), {})

        self.monkeypatch.setattr(workflow, "compare", made_up)
        context = context_of(Request())
        sides = workflow.sides_of(context, old, new, [])
        self.result = workflow.compare_as_a_gate(
            context, sides, options, threshold=None, on_start=None
        )
        return self.result.verdict[0]

    def accept(self, why="it saves memory"):
        """With the command that the terminal gives."""
        (ids,) = re.findall("gemmbench accept (.*) --why", for_terminal(self.result))
        assert run("accept", *ids.split(), "--why", why) == 0

    def commands(self):
        return re.findall(r"```sh\n(.*?)\n```", as_markdown(self.result), re.DOTALL)


@pytest.fixture
def gate(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "cache"))
    return Gate(tmp_path / "ours", monkeypatch)


@pytest.mark.parametrize(
    ("change", "grown", "says"),
    [
        (slower(1.3), slower(1.4), "1.4× the time, and 1.3× was accepted"),
        (slower(1.3), narrowed(), "only a slowdown was accepted"),
        (narrowed(), narrowed(2e-3), "error is 0.002, and 0.001 was accepted"),
        (narrowed(), narrowed(fault="race"), "its fault (race)"),
        (row(seen(), seen(1e-3)), row(seen(), seen(1e-3), 1.1), "no slowdown was accepted"),
        (row(seen(), seen(None, status="skipped")), narrowed(), "its fault (input-bits)"),
    ],
)
def test_an_accepted_change_passes_until_it_grows(gate, change, grown, says):
    assert gate.compare("main", "HEAD", change) != "safe"
    gate.accept()
    assert gate.compare("main", "HEAD", change) == "safe"
    assert as_json(gate.result)["results"][0]["accepted"] == "it saves memory"
    assert "Accepted (it saves memory): k " in as_markdown(gate.result)
    assert gate.compare("main", "HEAD", grown) == "regressed"
    assert says in for_terminal(gate.result)
    gate.accept("so be it")
    assert gate.compare("main", "HEAD", grown) == "safe"
    assert "it saves memory" not in gate.config.read_text()


def test_it_lets_no_other_case_through(gate):
    gate.compare("main", "HEAD", slower(1.3))
    gate.accept()
    assert gate.compare("main", "HEAD", slower(1.3), slower(1.1, problem="8x8x8")) == "regressed"
    assert gate.result.verdict[1] == "1 case got worse, apart from 1 accepted"
    assert gate.commands()[0].endswith("-k k/8x8x8")


@pytest.mark.parametrize("change", [slower(1.3), narrowed()])
@pytest.mark.parametrize("merge", [("--ff-only",), ("--no-ff", "-m", "Merge"), ("--squash",)])
def test_it_survives_a_rebase_and_is_spent_once_merged(gate, change, merge):
    repo = gate.repo
    gate.compare("main", "HEAD", change)
    gate.accept()
    repo.commit({})
    repo.git("switch", "main")
    gate.edit("first\n" + "\n" * 9 + "meanwhile\n")
    repo.git("rebase", "main", "change")
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("prune")  # as in a fresh clone, which never had the commit that was accepted
    assert gate.compare("main", "HEAD", change) == "safe"

    repo.git("switch", "main")
    repo.git("merge", *merge, "change")
    repo.git("commit", "--allow-empty", "-m", "Squash")
    gate.edit("again")
    assert gate.compare("HEAD~1", "HEAD", change) == "regressed"


def test_two_merged_changes_keep_their_entries_and_add_up(gate):
    for old in ("main", "HEAD~1"):
        gate.compare(old, "HEAD", slower(1.3))
        gate.accept()
        gate.repo.commit({})
        gate.edit(old)
    assert gate.compare("main", "HEAD", slower(1.69)) == "safe"
    assert gate.compare("main", "HEAD", slower(1.8)) == "regressed"


def test_an_accepted_fault_leaves_later_comparisons_safe_but_no_worse_one(gate):
    gate.compare("main", "HEAD", narrowed())
    gate.accept()
    gate.repo.commit({})
    gate.edit("something else")
    before = seen(1e-3, **WRONG)
    assert gate.compare("HEAD~1", "HEAD", row(before, before)) == "safe"
    assert gate.compare("HEAD~1", "HEAD", row(before, seen(2e-3, **WRONG))) == "regressed"
    other = replace(before, fault="race")
    assert gate.compare("HEAD~1", "HEAD", row(before, other)) == "inconclusive"


def test_in_another_repository_it_holds_until_its_files_are_touched(gate, tmp_path):
    suite = tmp_path / "suite"
    suite.mkdir()
    (suite / "asv.conf.json").write_text(CONFIG.replace('"repo": "."', '"repo": "../ours"'))
    gate.monkeypatch.chdir(suite)
    gate.compare("main", "HEAD", slower(1.3))
    gate.accept()
    gate.repo.git("switch", "main")
    gate.repo.commit({"notes": "meanwhile"})
    gate.repo.git("rebase", "main", "change")
    assert gate.compare("main", "HEAD", slower(1.3)) == "safe"
    gate.edit("again")
    assert gate.compare("HEAD~1", "HEAD", slower(1.3)) == "regressed"


@pytest.mark.parametrize(
    ("accepted", "compared", "verdict"),
    [
        ("triton-3.6.0 triton-3.8.0", "triton-3.5.0 triton-3.9.0", "safe"),
        ("triton-3.6.0 triton-3.8.0", "triton-3.8.0 triton-3.9.0", "regressed"),
        ("triton-3.6.0 triton-3.8.0", "triton-3.5.0 triton-3.6.0", "regressed"),
        ("triton-3.6.0 triton-3.8.0", "main HEAD", "regressed"),
        ("installed MODE=a", "installed MODE=a", "safe"),
        ("installed MODE=a", "MODE=a MODE=b", "regressed"),
    ],
)
def test_it_counts_only_across_what_was_compared(gate, accepted, compared, verdict):
    gate.compare(*accepted.split(), slower(1.3))
    gate.accept()
    assert gate.compare(*compared.split(), slower(1.3)) == verdict


def test_the_comments_command_works_on_another_machine_and_keeps_the_files_form(gate, tmp_path):
    rows = [
        replace(one, new=replace(one.new, kernel=name))
        for one, name in ((narrowed(), "it's $HOME: a/b"), (slower(1.3), "k"))
    ]
    gate.compare("main", "HEAD", *rows)
    gate.monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "laptop"))
    with pytest.raises(UsageError, match="paste the whole command"):
        run("accept", rows[0].id, "--why", "no")
    gate.config.chmod(0o640)
    assert run(*as_a_shell_reads(gate.commands()[1])[:-1], 'the "why" \\ é') == 0
    assert gate.compare("main", "HEAD", *rows) == "safe"
    assert gate.config.stat().st_mode & 0o777 == 0o640
    assert gate.config.read_text().startswith(CONFIG[:-3].replace('" // not', '", // not'))


def as_a_shell_reads(command, folder=None):
    script = f"gemmbench() {{ printf '%s\\0' \"$@\"; }}; HUB_TOKEN=mine; {command}"
    done = subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, text=True)
    return done.stdout.split("\0")[:-1]


def test_the_command_that_reproduces_names_hashes_and_no_secret(gate):
    name = "-it's `id` $HOME"
    worst = replace(narrowed(), new=seen(1e-3, **WRONG))
    worst.new.kernel = name
    options = ["--with=https://me:hunter2@example.invalid/a.whl", "--kernels=my kernels.py"]
    (gate.repo.folder / "sub folder").mkdir()
    gate.config.rename("sub folder/asv.conf.json")
    gate.monkeypatch.chdir("sub folder")
    gate.compare("main", "HEAD,HUB_TOKEN=hunter2", worst, slower(1.3), options=options)
    command = gate.commands()[0]
    old, new = (gate.repo.git("rev-parse", "--short=12", name) for name in ("main", "HEAD"))
    assert as_a_shell_reads(f'{command} && gemmbench "${{PWD##*/}}"', gate.repo.folder) == [
        *("compare", old, f"{new},HUB_TOKEN=mine", "--with=https://example.invalid/a.whl"),
        *("--kernels=my kernels.py", f"-k={name}/512x512x2048", "sub folder"),
    ]


def test_a_finding_is_accepted_as_the_first_release_wrote_it_and_compare_honours_that(gate):
    results = gate.repo.folder / "results"
    for minor, seconds in ((1, 1e-3), (2, 1.3e-3)):
        at = Point("triton", (3, minor, 0))
        place, m = record(minor, point=at, seconds=seconds, kernel="k", problem="512x512x2048")
        store.add(results, place, [m])
    (name,) = findings(load_config())
    run("accept", name.upper(), "--why", "known")
    assert load_config().values["gemmbench"] == {"nightly": {"accepted": {name: "known"}}}
    assert [(a.id, a.state, a.note) for a in alarms_on_record(load_config())] == [
        (name, "accepted", "known")
    ]
    assert gate.compare("triton-3.1.0", "triton-3.2.0", slower(1.4)) == "safe"
    assert gate.compare("triton-3.1.0", "triton-3.3.0", slower(1.3)) == "safe"
    assert gate.compare("triton-3.1.0", "triton-3.3.0", slower(1.4)) == "regressed"
    assert gate.compare("triton-3.2.0", "triton-3.3.0", slower(1.1)) == "regressed"


def test_a_folder_with_no_suite_gets_a_file_only_if_it_compared(gate):
    gate.config.unlink()
    with pytest.raises(UsageError, match=r"no asv\.conf\.json here"):
        run("accept", slower(1.3).id, "--why", "known")
    gate.compare("installed", "MODE=a", slower(1.3))
    gate.accept()
    assert gate.compare("installed", "MODE=a", slower(1.3)) == "safe"


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("{id} --why ' '", "needs a reason"),
        ("{id} my_gemm --why x", "not an id"),
        ("{id} 0123456789ab --why x", "have reported 0123456789ab"),
        ("{id}:k/8x8x8:slower=2 --why x", "Paste it whole"),
        ("{id}:k/512x512x2048:slower=inf --why x", "slower"),
    ],
)
def test_a_wrong_call_changes_nothing(gate, words, says):
    gate.compare("main", "HEAD", slower(1.3))
    with pytest.raises(UsageError, match=says):
        run("accept", *shlex.split(words.format(id=slower(1.3).id)))
    assert gate.config.read_text() == CONFIG


@pytest.mark.parametrize("entry", ["why", {"format": 2, "why": "x"}, {"format": 1, "slow": 2}])
def test_a_damaged_entry_is_named_before_any_work(gate, entry):
    ours = json.dumps({"accepted_cases": {"0123456789ab": entry}})
    gate.config.write_text(CONFIG.replace("// Ours.", f'"gemmbench": {ours},'))
    with pytest.raises(UsageError, match=r"accepted_cases.*0123456789ab cannot be read"):
        gate.compare("main", "HEAD")
