"""The wheel, in an environment that holds only what it declares, outside the checkout."""

import importlib.metadata
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.conftest import ROOT

pytestmark = pytest.mark.xdist_group("package")
PIP = (sys.executable, "-m", "pip", "--disable-pip-version-check")
GIT = ("git", "-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgSign=false")


def variables():
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return {**kept, "CUDA_VISIBLE_DEVICES": "", "PIP_NO_INDEX": "1"}


def run(*words, cwd):
    done = subprocess.run(
        list(map(str, words)), cwd=cwd, env=variables(), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def link_requirements(distribution, packages, linked):
    """Links what it needs from this environment, where installing would take minutes."""
    for need in map(Requirement, distribution.requires or ()):
        if need.name in linked or (need.marker and not need.marker.evaluate({"extra": ""})):
            continue
        linked.add(need.name)
        found = importlib.metadata.distribution(need.name)
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not os.path.lexists(packages / top):
                (packages / top).symlink_to(found.locate_file(top))
        link_requirements(found, packages, linked)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    unbuilt = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "gemmbench", source / "gemmbench", ignore=unbuilt)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    run(*PIP, "wheel", "--no-deps", "--no-build-isolation", ".", cwd=source)
    return next(source.glob("*.whl"))


@pytest.fixture(scope="module")
def program(wheel, tmp_path_factory):
    home = tmp_path_factory.mktemp("environment")
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/*/site-packages")
    run(*PIP, f"--python={home / 'bin/python'}", "install", "--no-deps", wheel, cwd=home)
    (ours,) = importlib.metadata.distributions(path=[str(packages)])
    link_requirements(ours, packages, set())
    return home / "bin/gemmbench"


def test_the_wheel_holds_every_file_of_the_package(wheel):
    files = (path for path in (ROOT / "gemmbench").rglob("*") if path.is_file())
    names = {str(path.relative_to(ROOT)) for path in files if "__pycache__" not in path.parts}
    assert names - set(zipfile.ZipFile(wheel).namelist()) == set()


def test_the_wheel_accepts_whichever_torch_is_there_and_asks_for_no_triton(wheel):
    (ours,) = importlib.metadata.distributions(path=[str(wheel)])
    needs = [need for need in ours.requires if "test" not in need]
    assert [need for need in needs if need.startswith(("torch", "triton"))] == ["torch"]


def test_a_new_suite_tracks_its_commits_and_publishes_the_one_that_broke(program, tmp_path):
    run(*GIT, "init", cwd=tmp_path)
    run(*GIT, "commit", "--allow-empty", "-m", "Begin", cwd=tmp_path)
    run(program, "init", ".", cwd=tmp_path)
    run(*GIT, "add", ".", cwd=tmp_path)
    run(*GIT, "commit", "-m", "Start a suite", cwd=tmp_path)
    example = tmp_path / "example_gemm.py"
    example.write_text(example.read_text().replace("a.numpy()", "a.half().float().numpy()"))
    run(*GIT, "commit", "-am", "Narrow the inputs", cwd=tmp_path)
    culprit = run(*GIT, "rev-parse", "HEAD", cwd=tmp_path)[:10]

    assert culprit in run(program, "track", "HEAD~2..HEAD", "-k", "8x512x512", cwd=tmp_path)
    run(program, "publish", "-o", "public", cwd=tmp_path)
    (finding,) = json.loads((tmp_path / "public/findings.json").read_text())["findings"]
    assert (finding["kernel"], finding["kind"]) == ("my_gemm", "accuracy")
    assert culprit in finding["first_bad"]
    assert culprit in (tmp_path / "public/index.html").read_text()


def test_ctrl_c_leaves_no_worker_and_none_of_its_children(program, tmp_path):
    (tmp_path / "kernels.py").write_text(
        "import os, pathlib, subprocess\n"
        "child = subprocess.Popen(['sleep', '1000'])\n"
        "pathlib.Path('pids').write_text(f'{os.getpid()} {child.pid}')\n"
        "child.wait()\n"
    )
    pids = tmp_path / "pids"
    with subprocess.Popen(
        [program, "check", "--kernels", "kernels.py"],
        cwd=tmp_path,
        env=variables(),
        stderr=subprocess.PIPE,
        # A test run in the background inherits an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        wait_for(lambda: command.poll() is not None or (pids.exists() and pids.read_text()))
        command.send_signal(signal.SIGINT)
        assert (command.stderr.read(), command.wait()) == (b"gemmbench: interrupted\n", 130)
    wait_for(lambda: not any(map(is_running, pids.read_text().split())))


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.slow
def test_the_scripts_find_tools_that_came_with_a_borrowed_torch(wheel, tmp_path):
    checkout = shutil.copytree(wheel.parent, tmp_path / "checkout")
    shutil.copytree(ROOT / "scripts", checkout / "scripts")
    online = ("env", "--unset=PIP_NO_INDEX", f"PYTHON={sys.executable}")  # to build the checkout
    run(*online, "scripts/install", "test", cwd=checkout)
    script = (ROOT / "scripts/test").read_text()
    tools = re.findall(r"\.venv/bin/(?:python -c '.+'|(?:python -m )?\w+)", script)
    tools.remove(".venv/bin/python -m compileall")  # Python's own, and it has no --version.
    assert len(tools) == 5
    for tool in (*tools, ".venv/bin/asv"):
        assert re.search(r"\d\.\d", run(*shlex.split(tool), "--version", cwd=checkout))
