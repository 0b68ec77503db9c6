"""No kernel is blamed for what another kernel, another process or the judge did."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gemmbench.model.problem import Problem
from gemmbench.stacks.stack import Stack
from gemmbench.worker.client import Options, Worker
from gemmbench.worker.protocol import Judge, Target
from tests.conftest import ROOT

JUDGE = Judge(Problem.parse("8x32x32"))
KERNELS = """
import os, pathlib, signal, subprocess, sys, time, torch, gemmbench

kernel, here, spoilt = gemmbench.kernel(), pathlib.Path(__file__).parent, []

@kernel
def innocent(a, b):
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        return a @ b * (1 + len(spoilt))

@kernel
def says_its_process(a, b):
    raise gemmbench.Unsupported(str(os.getpid()))

@kernel
def leaves_a_switch(a, b):
    exec((here / "switch").read_text())
    raise gemmbench.Unsupported(str(os.getpid()))

@kernel
def spoils_what_they_share(a, b):
    spoilt[:] = [1]
    return a @ b

@kernel
def killed_once(a, b):
    if not (here / "killed").exists():
        (here / "killed").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return a @ b

@kernel
def floods_and_dies(a, b):
    for _ in range(300):
        print("x" * 2**20)
    print("last words")
    os.kill(os.getpid(), signal.SIGRTMIN + 2)

@kernel
def starts_children(a, b):
    children = [subprocess.Popen(["sleep", "600"], start_new_session=own) for own in (False, True)]
    (here / "children.new").write_text(" ".join(str(child.pid) for child in children))
    (here / "children.new").rename(here / "children")
    time.sleep(600)

@kernel
def breaks_the_judge(a, b):
    sys.modules["gemmbench.judge.sequence"].error_figures = None
    return a @ b
"""


@pytest.fixture
def worker(cli):
    with Worker(Stack(), Options("cpu", cli.folder / cli.write("kernels.py", KERNELS))) as worker:
        yield worker


def test_a_switch_that_is_left_on_never_reaches_the_next_kernel(worker, cli):
    for switch, is_left_on in {
        "pass": False,
        "torch.set_flush_denormal(True)": True,
        "torch.backends.cudnn.allow_tf32 = False": True,
        "torch.set_autocast_enabled('cpu', True)": True,
    }.items():
        cli.write("switch", switch)
        first, second = (
            worker.ask(Target(n), JUDGE) for n in ("leaves_a_switch", "says_its_process")
        )
        assert (first.reason != second.reason) == is_left_on, switch


def test_a_failure_counts_only_if_it_comes_again_alone(worker):
    assert worker.ask(Target("spoils_what_they_share"), JUDGE).status == "pass"
    for name, first in (("innocent", "2 times the right one"), ("killed_once", "SIGKILL")):
        outcome = worker.ask(Target(name), JUDGE)
        assert (outcome.status, first in outcome.warnings[0]) == ("pass", True)


def test_any_signal_is_named_and_a_flood_of_output_is_cut_to_its_end(worker):
    outcome = worker.ask(Target("floods_and_dies"), JUDGE)
    assert f"killed by signal {signal.SIGRTMIN + 2} " in outcome.reason
    assert (outcome.log.endswith("last words\n"), len(outcome.log)) == (True, 6000)


def test_an_error_in_the_judge_is_inconclusive_and_no_crash(cli):
    file = cli.write("kernels.py", KERNELS)
    done = cli.check("--kernels", file, "-k", "breaks_the", "--shapes", "8x32x32", "--quick")
    assert (done.returncode, done.rows["breaks_the_judge"]["status"]) == (3, "skipped")
    assert "gemmbench's own error, and not the kernel's: TypeError" in done.stdout


def is_running(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_workers_children_die_even_if_gemmbench_is_killed(cli):
    command = ["check", "--device=cpu", "--kernels", cli.write("kernels.py", KERNELS), "-k=starts_"]
    environment = os.environ | {"PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"}
    with subprocess.Popen(
        [sys.executable, "-m", "gemmbench", *command], cwd=cli.folder, env=environment
    ) as run:
        wait_for((cli.folder / "children").exists)
        children = (cli.folder / "children").read_text().split()
        assert list(map(is_running, children)) == [True, True]
        run.kill()
    wait_for(lambda: not any(map(is_running, children)))


def test_a_worker_needs_no_library_but_torch_and_numpy():
    code = (
        "import sys, torch, numpy; before = set(sys.modules); "
        "import gemmbench.worker.server, gemmbench.worker.handlers as h; h.registry.builtin(); "
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT).split()
    assert set(loaded) - {"torch", "numpy"} == {"gemmbench"}


@pytest.mark.parametrize("command", [["check"], ["compare", "installed", "installed"]])
def test_more_shapes_take_no_more_workers_when_kernels_leave_a_switch_on(cli, command):
    kernels = """
        import pathlib, torch, gemmbench

        with (pathlib.Path(__file__).parent / "started").open("a") as log:
            log.write("x")

        for name in "ab":
            @gemmbench.kernel(name=name, contiguous=True)
            def gemm(a, b):
                torch.backends.cudnn.benchmark = True
                return a @ b
    """
    shapes = [f"--shapes={m}x32x32" for m in range(1, 13)]
    options = ["--kernels", cli.write("switching.py", kernels), "--quick", *shapes]
    done = cli(*command, *options, *["--threshold=1000"] * (command[0] == "compare"))
    assert done.returncode == 0
    sides, passes = (1, 2) if command == ["check"] else (2, 3)  # probing, judging and timing
    assert len((cli.folder / "started").read_text()) <= sides * passes * 2
