import json
import signal
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch

from gemmbench.backends import registry
from gemmbench.cli.main import main
from gemmbench.model.measurement import Case, Observed
from gemmbench.model.problem import Problem
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import BrokenStack
from gemmbench.worker.client import Options
from gemmbench.workflows.bisect import evidence
from gemmbench.workflows.request import Request
from tests.conftest import Cli
from tests.fake_workers import fake_workers
from tests.promises.json_keys import require_promised_keys
from tests.repositories import KERNELS, NARROW, RIGHT, Repo
from tests.workflows.test_nightly import SUITE, config

SMALL = KERNELS.replace('"float32"', '"float32", shapes="32x32x32"')
UNRUN = SMALL.replace("import impl", "")  # for workers that only list it


@pytest.fixture
def fake_cli(tmp_path, monkeypatch, capsys):
    """In this process, with workers that find every kernel right."""

    class InProcess(Cli):
        def __call__(self, *arguments):
            code, said = main(list(map(str, arguments))), capsys.readouterr()
            require_promised_keys("bisect", json.loads((self.folder / "out.json").read_text()))
            return SimpleNamespace(returncode=code, output=said.out + said.err)

    fake_workers(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    return InProcess(tmp_path)


def bisect(cli, *arguments):
    done = cli("bisect", *arguments, "--json", "out.json")
    done.report = json.loads((cli.folder / "out.json").read_text(), parse_constant=pytest.fail)
    return done


def test_a_planted_fault_is_found_and_reported(cli):
    """In a suite's folder, with a src/ layout that is not installed."""
    repo = Repo(cli.folder)
    suite = {"asv.conf.json": config(), "benchmarks/__init__.py": "", "benchmarks/gemm.py": SUITE}
    repo.commit(suite | {"kernels.py": SMALL, ".gitignore": "out.json\n__pycache__\n"})
    versions = {0: RIGHT, 1: "does not parse", 2: RIGHT, 3: NARROW}
    commits = [repo.commit({"src/impl.py": text}, f"Number {n}") for n, text in versions.items()]
    before = repo.snapshot()
    done = bisect(cli, commits[0], "HEAD", "--device=cpu", "--quick")
    assert "--quick leaves them out" in done.stdout
    report = done.report
    assert (done.returncode, report["change"]) == (0, "broke"), done.output
    assert [report["before"], report["after"]] == commits[2:]
    assert (report["subject"], report["files"]) == ("Number 3", ["src/impl.py"])
    assert report["steps"] == 4
    assert "stepping round it" in done.output
    after = repo.snapshot().items()
    assert {path: data for path, data in after if path in before} == before
    assert all(
        path in before or "bisect-report" in path.parts for path, _ in after if path.stem != "out"
    )
    saved = torch.load(cli.folder / "bisect-report/inputs.pt")
    a, b = saved["inputs"]
    for product, fails in ((a @ b, False), (a.bfloat16().float() @ b, True)):
        assert bool(((product - saved["expected"]).abs() > saved["budget"]).any()) == fails
    assert f"compare ours@{commits[2]}" in (cli.folder / "bisect-report/README.md").read_text()


def test_ends_that_agree_name_no_culprit(fake_cli):
    cli = fake_cli
    repo = Repo(cli.folder / "repo")
    first, *_ = (repo.commit({"impl.py": text}) for text in (RIGHT, NARROW, RIGHT))
    options = ("--kernels", cli.write("kernels.py", UNRUN), "--device=cpu")
    done = bisect(cli, first, "HEAD", "--repo", "repo", *options)
    assert (done.returncode, done.report["after"]) == (3, None)
    assert "gemmbench track" in done.output


def test_ends_on_which_nothing_ran_are_not_said_to_agree(fake_cli):
    cli = fake_cli
    repo = Repo(cli.folder / "repo")
    first, _ = (repo.commit({"impl.py": text}) for text in (RIGHT, NARROW))
    file = cli.write("kernels.py", UNRUN.replace('"float32"', '"float32", devices="cuda"'))
    done = bisect(cli, first, "HEAD", "--repo", "repo", "--kernels", file, "--device=cpu")
    assert (done.returncode, done.report["reason"]) == (3, "No case ran on both ends: needs a GPU.")


def test_a_worker_that_does_not_start_is_not_blamed_on_the_end(fake_cli, monkeypatch):
    def full(*_, **__):
        raise BrokenStack("the worker does not start: out of memory")

    monkeypatch.setattr("gemmbench.workflows.bisect.command.compare_stacks", full)
    repo = Repo(fake_cli.folder / "repo")
    first, _ = (repo.commit({"impl.py": text}) for text in (RIGHT, NARROW))
    file = fake_cli.write("kernels.py", UNRUN)
    done = bisect(fake_cli, first, "HEAD", "--repo", "repo", "--kernels", file, "--device=cpu")
    assert done.returncode == 3
    assert "out of memory" in done.output and "choose another" not in done.output


def test_a_script_that_passes_on_both_points_is_not_offered_as_proof(tmp_path):
    case = Case(registry.builtin()["numpy-contiguous"].spec, Problem.parse("16x16x16"))
    old, new = (replace(Observed.of(case), status="pass", errors={"relative": e}) for e in (0.1, 1))
    side = SimpleNamespace(name="installed", stack=Stack())
    closing = SimpleNamespace(
        rows=[SimpleNamespace(old=old, new=new)], old=side, new=side, case_of=lambda _: case
    )
    ends = {"before": parse_point("numpy-2.2.6"), "after": parse_point("numpy-2.3.0")}
    result = SimpleNamespace(
        closing=closing, kind="broke", boundary=SimpleNamespace(through=(), **ends)
    )
    context = SimpleNamespace(request=Request())
    *printed, doubt, command = evidence._reproduction(tmp_path, result, context, Options("cpu"))
    assert "".join(printed).count("PASS") == 2
    assert "does not tell the two apart" in doubt and "compare numpy-2.2.6 numpy-2.3.0" in command


def test_a_folder_that_is_not_a_report_is_left_alone(cli):
    cli.write("notes.txt", "mine")
    done = cli("bisect", "numpy-2.2.6", "numpy-2.3.0", "-o", ".")
    assert (done.returncode, "left alone" in done.output) == (2, True)


@pytest.mark.slow
@pytest.mark.index
def test_numpys_strided_case_got_faster_in_2_3_0(cli):
    done = bisect(cli, "numpy-2.2.6", "numpy-2.3.1", "-kstrided", "--shapes=256x128x256", "--quick")
    found = [done.report[key] for key in ("change", "before", "after")]
    assert (done.returncode, found) == (0, ["faster", "numpy-2.2.6", "numpy-2.3.0"]), done.output
    script = "import runpy, sys; sys.modules['gemmbench'] = None; runpy.run_path('reproduce.py')"
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=cli.folder / "bisect-report").returncode
        == 0
    )
    account = (cli.folder / "bisect-report/README.md").read_text()
    assert account.index("FAIL") < account.index("On `numpy-2.3.0`") < account.index("PASS")
    assert "does not tell the two apart" not in account
