"""Each of asv's commands on the suite that `init` writes, in an uninstalled src/ layout."""

import json
import re
import subprocess
import sys
import urllib.request

import pytest
from asv.commands import make_argparser

from gemmbench.workflows.init import init
from tests.conftest import Cli, run_module
from tests.repositories import IDENTITY, Repo

pytestmark = pytest.mark.xdist_group("new suite")
ERROR = r"gemm.my_gemm.track_error\('8x512x512'\)"
# In order, with each one's exit code and something that it says.
COMMANDS = [
    (("help",), 0, "continuous"),
    (("quickstart", "--top-level"), 1, "already exists"),
    (("machine", "--yes"), 0, ""),
    (("setup",), 0, "Creating environments"),
    (("check",), 0, "No problems found"),
    (("compare", "HEAD~1", "HEAD"), 0, r"\+ .*track_error\('8x512x512'\)"),
    (("show", "HEAD"), 0, "gemm.my_gemm.track_error"),
    (("run", "HEAD^!", "--skip-existing-commits"), 0, "Discovering"),
    (("find", "HEAD~2..HEAD", ERROR), 0, "Greatest regression found: {head}"),
    (("profile", "gemm.my_gemm.time_gemm", "HEAD"), 1, "check --once under your profiler"),
    (("update",), 0, "Updating"),
    (("publish",), 0, "Writing index"),
    (("gh-pages", "--no-push"), 0, "Updating gh-pages"),
    (("rm", "-y", "commit_hash={head}"), 0, "Removing 1 files"),
]


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    repo = Repo(folder := tmp_path_factory.mktemp("project"))
    repo.commit({})
    init(folder)
    code = (folder / "example_gemm.py").read_text()
    (folder / "example_gemm.py").unlink()
    repo.commit({"src/example_gemm/__init__.py": code})
    narrowed = code.replace("a.numpy()", "a.half().float().numpy()")
    repo.head = repo.commit({"src/example_gemm/__init__.py": narrowed})[:8]
    repo.variables = {"HOME": str(tmp_path_factory.mktemp("home")), "GEMMBENCH_DEVICE": "cpu"}
    repo.continuous = asv(repo, "continuous", "HEAD~1", "HEAD")
    return repo


def asv(suite, *arguments):
    done = run_module("asv", *arguments, cwd=suite.folder, **suite.variables, **IDENTITY)
    assert "Traceback" not in done.output, done.output
    return done


def test_continuous_fails_on_the_error_and_on_no_figure_that_a_cpu_never_has(suite):
    done = suite.continuous
    changed = set(re.findall(r"^\| [+!] .*my_gemm\.(\w+)", done.stdout, re.MULTILINE))
    assert (done.returncode, changed) == (1, {"track_error", "time_gemm", "track_ratio"})


def test_no_command_of_asvs_is_left_out():
    assert set(make_argparser()[1].choices) == {"continuous", "preview"} | {
        arguments[0] for arguments, _, _ in COMMANDS
    }


@pytest.mark.parametrize(("arguments", "code", "says"), COMMANDS, ids=[c[0][0] for c in COMMANDS])
def test_a_command_works(suite, arguments, code, says):
    done = asv(suite, *(word.replace("{head}", suite.head) for word in arguments))
    assert done.returncode == code, done.output
    assert re.search(says.replace("{head}", suite.head), done.output), done.output


def test_preview_serves_the_site(suite):
    assert asv(suite, "publish").returncode == 0
    command = [sys.executable, "-u", "-m", "asv", "preview"]
    with subprocess.Popen(command, cwd=suite.folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next(filter(None, (re.search(r"http://\S+", s) for s in server.stdout)))[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert (
                "gemm.my_gemm.time_gemm"
                in json.load(direct.open(f"{address}index.json"))["benchmarks"]
            )
        finally:
            server.kill()


def test_check_and_compare_find_the_modules_that_asv_does(suite):
    cli, options = Cli(suite.folder), ("--shapes=32x32x32", "--device=cpu", "--quick")
    assert cli.check("--kernels=gemm_kernels.py", *options).rows["my_gemm"]["fault"] == "input-bits"
    done = cli("compare", "HEAD~1", "HEAD", *options)
    assert done.returncode == 1 and "keeps 10 fraction bits" in done.stdout, done.output
