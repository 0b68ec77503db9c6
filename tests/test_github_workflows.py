"""The workflows' promises, and their shell steps run against real repositories."""

import importlib.metadata
import os
import re
import shutil
import subprocess
import sys
import venv

import pytest
import yaml

from tests.conftest import ROOT
from tests.indexes import set_pip, write_wheel

TEMPLATE = ROOT / "gemmbench/templates/nightly.yml"
OWN = ROOT / ".github/workflows/nightly.yml"
WORKFLOWS = [TEMPLATE, *sorted((ROOT / ".github/workflows").iterdir())]


def load(path):
    return yaml.load(path.read_text(), yaml.BaseLoader)


def run_step(name, cwd, **variables):
    steps = [step for job in load(TEMPLATE)["jobs"].values() for step in job["steps"]]
    (script,) = [step["run"] for step in steps if step.get("name", "").startswith(name)]
    variables = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    return subprocess.run(
        ["bash", "-e", "-c", script], cwd=cwd, env=variables, capture_output=True, text=True
    )


def git(folder, *arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def commit(folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(name)
    git(folder, "add", name)
    git(folder, "commit", "-m", name)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_finds_nothing():
    done = subprocess.run(["actionlint", *WORKFLOWS], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_the_gpu_runner_gets_no_forks_code_and_no_token_that_writes(path):
    workflow = load(path)
    assert "write" not in workflow["permissions"].values()
    for job in workflow["jobs"].values():
        if "self-hosted" in job["runs-on"]:
            assert set(workflow["on"]) == {"schedule", "workflow_dispatch"}
            assert job["permissions"] == {"contents": "read"}
        assert not any("${{" in step.get("run", "") for step in job["steps"])


def test_our_own_nightly_is_the_template_but_for_how_it_installs():
    ours, template = load(OWN), load(TEMPLATE)
    for workflow in (ours, template):
        assert "install" in workflow["jobs"]["measure"]["steps"].pop(1)["name"].lower()
    assert ours == template


def test_a_runner_with_no_gemmbench_is_told_which_variable_to_set(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"], check=True)
    python = tmp_path / "bare/bin/python"
    done = run_step("Find or install", tmp_path, PYTHON=python, SOURCE="", PYTHONPATH="")
    assert done.returncode == 2 and "GEMMBENCH_SOURCE" in done.stdout


def test_installing_gemmbench_leaves_the_runners_triton_in_place(tmp_path, monkeypatch):
    runner, wheels = tmp_path / "runner", tmp_path / "wheels"
    venv.create(runner, symlinks=True)
    (packages,) = runner.glob("lib/*/site-packages")
    for name, version, needs in (("torch", "2.0", ["triton==1.0"]), ("triton", "9.0", [])):
        shutil.unpack_archive(write_wheel(tmp_path, name, version, "", needs), packages, "zip")
    for name in ("packaging", "pip"):
        found = importlib.metadata.distribution(name)
        for top in {file.parts[0] for file in found.files} - {".."}:
            (packages / top).symlink_to(found.locate_file(top))
    for name in ("triton", "asv", "submitit"):
        write_wheel(wheels, name, "1.0")
    needs = ["torch", "asv>=1", "submitit; extra == 'slurm'", "absent; extra == 'test'"]
    source = write_wheel(tmp_path, "gemmbench", "1.0", "", needs)
    # The runner's pip is used, since installing another takes seconds.
    (python := tmp_path / "python").write_text(
        f'#!/bin/sh\n[ "$2" = venv ] && set -- "$@" --without-pip\nexec {runner}/bin/python "$@"'
    )
    python.chmod(0o755)
    set_pip(monkeypatch, no_index=1, find_links=wheels)
    given = {"RUNNER_TEMP": tmp_path, "GITHUB_ENV": tmp_path / "env", "PYTHONPATH": ""}
    done = run_step("Find or install", tmp_path, PYTHON=python, SOURCE=f"{source}[slurm]", **given)
    assert done.returncode == 0, done.stdout + done.stderr
    added = {path.name.split("-")[0] for path in tmp_path.glob("venv/lib/*/*/*.dist-info")}
    assert added == {"gemmbench", "asv", "submitit"}


@pytest.mark.parametrize("path", WORKFLOWS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_every_action_runs_on_node_24(path):
    first = {"checkout": 5, "setup-python": 6, "upload-artifact": 6, "download-artifact": 7}
    first |= {"upload-pages-artifact": 5, "deploy-pages": 5}
    used = re.findall(r"uses: actions/([\w-]+)@v([0-9]+)", path.read_text())
    assert used and all(int(version) >= first[action] for action, version in used), used


@pytest.mark.parametrize(("changed", "pushed"), [("results/new.jsonl", True), ("kernel.py", False)])
def test_only_results_are_pushed_even_if_the_branch_moved_meanwhile(tmp_path, changed, pushed):
    git(tmp_path, "init", "--bare", "origin")
    gpu, hosted = tmp_path / "gpu", tmp_path / "hosted"
    git(tmp_path, "clone", "origin", gpu)
    commit(gpu, "first")
    git(gpu, "push", "origin", "HEAD")
    start = git(gpu, "rev-parse", "HEAD").strip()
    git(tmp_path, "clone", "origin", hosted)
    commit(hosted, "meanwhile")
    git(hosted, "push")
    commit(gpu, changed)

    assert run_step("Pack", gpu, RUNNER_TEMP=tmp_path, GITHUB_SHA=start).returncode == 0
    assert (run_step("Push", hosted, RUNNER_TEMP=tmp_path, SUITE=".").returncode == 0) == pushed
    files = git(tmp_path / "origin", "ls-tree", "-r", "--name-only", "HEAD").split()
    assert files == ["first", "meanwhile", *[changed] * pushed]
