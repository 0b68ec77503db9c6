import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

import pytest
import torch

from gemmbench.workloads.reading import read_workload
from tests.conftest import ROOT
from tests.workloads.recorded import brief


def products(cli):
    return brief(read_workload([str(cli.folder / "step.json")]))


def test_a_python_with_only_torch_is_recorded_with_its_children_until_it_is_killed(cli):
    venv.create(cli.folder / "other", symlinks=True)
    (packages,) = cli.folder.glob("other/lib/*/site-packages")
    for found in Path(torch.__file__).parents[1].iterdir():
        if not any(word in found.name for word in ("gemmbench", "msgspec", ".pth")):
            (packages / found.name).symlink_to(found)
    cli.write("sitecustomize.py", "import os; os.environ['OWN_STARTUP'] = 'ran'")
    cli.write(
        "train.py",
        """
        import os, sys
        print(sys.argv[1:], os.environ["OWN_STARTUP"], "torch" in sys.modules, flush=True)
        import torch
        a = torch.ones(2, 2)
        a @ a
        if not os.fork():
            a @ a, a @ a[0]
            os._exit(0)
        os.wait()
        a @ a
        os.kill(os.getpid(), 9)
        """,
    )
    python = cli.folder / "other/bin/python"
    # In place of the checkout, which would let the program import gemmbench.
    keep_first = f'PYTHONPATH="${{PYTHONPATH%%:*}}:." exec {python} -m train "$@"'
    program = ("sh", "-c", keep_first, "sh", "-o", "--shapes", "1x2x3", "4x5x6")
    done = cli("capture", "-o", "step.json", "--", *program)
    assert (done.returncode, done.stdout) == (1, "['-o', '--shapes', '1x2x3', '4x5x6'] ran False\n")
    assert "from 2 processes" in done.stderr and "killed by SIGKILL" in done.stderr
    assert products(cli) == {"mm 2x2x2 float32": 3, "mv 2x1x2 float32": 1}


def test_each_rank_under_torchrun_is_recorded(cli):
    cli.write(
        "train.py",
        """
        import os, torch
        torch.ones(2, 2) @ torch.ones(2, 2)
        torch.ones(3 + int(os.environ["RANK"]), 2) @ torch.ones(2, 2)
        """,
    )
    torchrun = ("-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d")
    program = (sys.executable, *torchrun, "--rdzv-endpoint=localhost:0", "train.py")
    assert cli("capture", "-o", "step.json", "--", *program).returncode == 0
    assert products(cli) == {"mm 2x2x2 float32": 2, "mm 3x2x2 float32": 1, "mm 4x2x2 float32": 1}


def test_a_signal_reaches_the_program_and_what_was_recorded_is_kept(cli):
    code = "import torch; torch.ones(2, 2) @ torch.ones(2, 2); print(flush=True); input()"
    words = ("-m", "gemmbench", "capture", "-o", "step.json", "--", sys.executable, "-c", code)
    with subprocess.Popen(
        [sys.executable, *words],
        cwd=cli.folder,
        env=os.environ | {"PYTHONPATH": str(ROOT)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as command:
        command.stdout.readline()
        command.terminate()
        assert command.wait() == 128 + signal.SIGTERM
        assert b"The program was interrupted." in command.stderr.read()
    assert products(cli) == {"mm 2x2x2 float32": 1}


@pytest.mark.parametrize(
    ("program", "code", "says"),
    [
        ((sys.executable, "-c", "pass"), 3, "it never imported torch"),
        ((sys.executable, "-c", "exit(7)"), 1, "failed, with exit code 7"),
        ((sys.executable, "-I", "-c", "pass"), 3, "the recorder started in no Python"),
        (("train.py",), 2, "Write: -- python train.py"),
        ((sys.executable, "step.json"), 2, "would be overwritten"),
        ((), 2, "needs a program"),
    ],
)
def test_a_run_with_no_product_says_why_and_leaves_the_file(cli, program, code, says):
    cli.write("step.json", "earlier")
    done = cli("capture", "-o", "step.json", "--", *program)
    assert (done.returncode, (cli.folder / "step.json").read_text()) == (code, "earlier")
    assert says in done.stderr
