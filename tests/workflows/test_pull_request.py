"""The workflow that `init` writes for pull requests. Its shell steps run against stand-ins."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from gemmbench.workflows.init import init
from tests.repositories import Repo

BOT = {"login": "github-actions[bot]"}
# As much of `gh api` as the step uses, on a list of comments in a file. A page holds two.
GH = """
import argparse, json, pathlib, subprocess, sys
parser = argparse.ArgumentParser()
for name in ("path", "--jq", "--method", "--field"):
    parser.add_argument(name)
for name in ("--paginate", "--silent"):
    parser.add_argument(name, action="store_true")
given, file = parser.parse_args(sys.argv[2:]), pathlib.Path("comments.json")
comments = json.loads(file.read_text())
paths = {f"repos/us/ours/issues/comments/{c['id']}": c for c in comments}
assert given.path in (paths if given.method == "PATCH" else ["repos/us/ours/issues/7/comments"])
if not given.method:
    for start in range(0, len(comments) if given.paginate else 1, 2):
        page = json.dumps(comments[start : start + 2])
        subprocess.run(["jq", given.jq], input=page, text=True, check=True)
    sys.exit()
if given.method == "POST":
    comments.append({"id": len(comments), "user": {"login": "github-actions[bot]"}})
body = pathlib.Path(given.field.removeprefix("body=@")).read_text()
paths.get(given.path, comments[-1])["body"] = body
file.write_text(json.dumps(comments))
"""


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    top = tmp_path_factory.mktemp("ours")
    (top / ".git").mkdir()
    init(top / "my gemms")
    return top / ".github/workflows"


@pytest.fixture(scope="module")
def workflow(written):
    return yaml.load((written / "gemmbench-my-gemms-pull-request.yml").read_text(), yaml.BaseLoader)


def run_step(workflow, name, folder, **variables):
    steps = (step for job in workflow["jobs"].values() for step in job["steps"])
    (step,) = [step for step in steps if step.get("name", "").startswith(name)]
    options = ["-eo", "pipefail"] if step.get("shell") == "bash" else ["-e"]  # as GitHub does
    variables = os.environ | workflow["env"] | {k: str(value) for k, value in variables.items()}
    command = ["bash", *options, "-c", step["run"]]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def program(path, text):
    path.write_text(text)
    path.chmod(0o755)
    return path


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_finds_nothing(written, pytestconfig):
    command = ["actionlint", "-config-file", pytestconfig.rootpath / ".github/actionlint.yaml"]
    done = subprocess.run([*command, *written.iterdir()], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_no_fork_reaches_the_gpu_and_the_job_that_writes_runs_no_code_of_the_branch(workflow):
    compare, comment = workflow["jobs"].values()
    assert (workflow["on"], workflow["permissions"]) == ("pull_request", {})
    assert "pull_request.head.repo.full_name == github.repository }}" in compare["if"]
    assert compare["permissions"] == {"contents": "read"}
    assert comment["permissions"] == {"pull-requests": "write"}
    assert comment["runs-on"] == "ubuntu-latest" and "!= 'skipped'" in comment["if"]
    assert not any("checkout" in step.get("uses", "") for step in comment["steps"])
    assert not any("${{" in step.get("run", "") for step in compare["steps"] + comment["steps"])


def test_it_installs_as_the_nightly_run_does_and_with_the_same_actions(written, workflow):
    nightly = yaml.load((written / "gemmbench-my-gemms.yml").read_text(), yaml.BaseLoader)
    assert workflow["jobs"]["compare"]["steps"][1] == nightly["jobs"]["measure"]["steps"][1]
    ours, theirs = (
        {step.get("uses") for job in one["jobs"].values() for step in job["steps"]}
        for one in (workflow, nightly)
    )
    assert ours <= theirs


def test_a_branch_is_held_against_where_it_began_and_fails_as_compare_does(workflow, tmp_path):
    repo = Repo(tmp_path / "ours")
    began = repo.commit({"my gemms/asv.conf.json": "{}"})
    moved_on = repo.commit({"meanwhile": ""})
    repo.git("switch", "--detach", began)
    repo.commit({"change": ""})
    python = program(tmp_path / "python", '#!/bin/sh\necho "${PWD##*/}: $*"; exit 3')
    given = {"BASE": moved_on, "PYTHON": python, "RUNNER_TEMP": tmp_path}
    done = run_step(workflow, "Compare", repo.folder, **given)
    assert done.returncode == 3
    assert done.stdout.startswith(f"my gemms: -m gemmbench compare {began} HEAD --device cuda")
    assert f"--markdown {tmp_path}/report/comment.md" in done.stdout
    repo.commit({"my gemms/asv.conf.json": None})
    done = run_step(workflow, "Compare", repo.folder, **given)
    assert done.returncode == 2 and "Rebase it" in done.stdout


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_one_comment_is_kept_up_to_date_and_its_text_stays_text(workflow, tmp_path):
    others = [
        {"id": 0, "user": {"login": "someone"}, "body": "<!-- gemmbench: my gemms -->\nquoted"},
        {"id": 1, "user": BOT, "body": "<!-- gemmbench: . -->\nanother suite's"},
    ]
    (file := tmp_path / "comments.json").write_text(json.dumps(others))
    program(tmp_path / "gh", f"#!/usr/bin/env -S {sys.executable} -IS\n{GH}")
    given = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GITHUB_REPOSITORY": "us/ours"}

    def comment(commit):
        done = run_step(workflow, "Write or update", tmp_path, NUMBER=7, COMMIT=commit, **given)
        assert done.returncode == 0, done.stderr
        *before, ours = json.loads(file.read_text())
        assert before == others and f"For {commit}." in ours["body"]
        return ours["body"]

    (tmp_path / "report").mkdir()
    for commit, text in (("first", "regressed"), ("second", "safe `id` $(id) %s \\n \"'é\n")):
        (tmp_path / "report/comment.md").write_text(text)
        assert text in comment(commit)
    shutil.rmtree(tmp_path / "report")
    body = comment("third")
    assert "no verdict" in body and "safe" not in body
