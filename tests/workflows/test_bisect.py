import json
import subprocess
import sys

import pytest
import torch

from tests.repositories import KERNELS, NARROW, RIGHT, Repo

SMALL = KERNELS.replace('"float32"', '"float32", shapes="32x32x32"')


def bisect(cli, *arguments):
    done = cli("bisect", *arguments, "--json", "out.json")
    done.report = json.loads((cli.folder / "out.json").read_text(), parse_constant=pytest.fail)
    return done


def test_a_fault_planted_among_200_commits_takes_at_most_12_points(cli):
    repo = Repo(cli.folder / "repo")
    versions = {0: RIGHT, 99: "does not parse", 100: RIGHT, 137: NARROW}
    commits = [
        repo.commit({"impl.py": versions[n]} if n in versions else {}, f"Number {n}")
        for n in range(200)
    ]
    before = repo.snapshot()
    file = cli.write("kernels.py", SMALL)
    done = bisect(
        cli, commits[0], "HEAD", "--repo", "repo", "--kernels", file, "--device=cpu", "--quick"
    )
    assert "--quick leaves them out" in done.stdout
    report = done.report
    assert (done.returncode, report["change"]) == (0, "broke"), done.output
    assert [report["before"], report["after"]] == commits[136:138]
    assert (report["subject"], report["files"]) == ("Number 137", ["impl.py"])
    assert report["steps"] <= 12
    assert "stepping round it" in done.output
    assert repo.snapshot() == before
    saved = torch.load(cli.folder / "bisect-report/inputs.pt")
    a, b = saved["inputs"]
    for product, fails in ((a @ b, False), (a.bfloat16().float() @ b, True)):
        assert bool(((product - saved["expected"]).abs() > saved["budget"]).any()) == fails
    assert (
        f"gemmbench compare {commits[136]}" in (cli.folder / "bisect-report/README.md").read_text()
    )


def test_ends_that_agree_name_no_culprit(cli):
    repo = Repo(cli.folder / "repo")
    first, *_ = (repo.commit({"impl.py": text}) for text in (RIGHT, NARROW, RIGHT))
    options = ("--kernels", cli.write("kernels.py", SMALL), "--threshold=900", "--device=cpu")
    done = bisect(cli, first, "HEAD", "--repo", "repo", *options)
    assert (done.returncode, done.report["after"]) == (3, None)
    assert "gemmbench track" in done.output


def test_ends_on_which_nothing_ran_are_not_said_to_agree(cli):
    repo = Repo(cli.folder / "repo")
    first, _ = (repo.commit({"impl.py": text}) for text in (RIGHT, NARROW))
    file = cli.write("kernels.py", KERNELS.replace('"float32"', '"float32", devices="cuda"'))
    done = bisect(cli, first, "HEAD", "--repo", "repo", "--kernels", file, "--device=cpu")
    assert (done.returncode, done.report["reason"]) == (3, "No case ran on both ends: needs a GPU.")


def test_a_folder_that_is_not_a_report_is_left_alone(cli):
    cli.write("notes.txt", "mine")
    done = cli("bisect", "numpy-2.2.6", "numpy-2.3.0", "-o", ".")
    assert (done.returncode, "left alone" in done.output) == (2, True)


@pytest.mark.index
def test_numpys_strided_case_got_faster_in_2_3_0(cli):
    done = bisect(cli, "numpy-1.26.4", "numpy-2.4.6", "-k", "strided", "--shapes", "256x128x256")
    found = [done.report[key] for key in ("change", "before", "after")]
    assert (done.returncode, found) == (0, ["faster", "numpy-2.2.6", "numpy-2.3.0"]), done.output
    script = "import runpy, sys; sys.modules['gemmbench'] = None; runpy.run_path('reproduce.py')"
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=cli.folder / "bisect-report").returncode
        == 0
    )
    account = (cli.folder / "bisect-report/README.md").read_text()
    assert account.index("FAIL") < account.index("On `numpy-2.3.0`") < account.index("PASS")
