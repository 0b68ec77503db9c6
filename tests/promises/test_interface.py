"""What the first release offered keeps working. format1/ was written by that release."""

import json
import re
from pathlib import Path

import pytest

import gemmbench

HERE = Path(__file__).parent
FLAGS = json.loads((HERE / "format1/flags.json").read_text())
FINGERPRINTS = {
    "plain": "93682a3f5534c197",
    "limited": "63ac81c959ddd88c",
    "fp8": "e4c010639d14a922",
    "fp8_rows": "fdaddf9625a7bc60",
    "int4": "fcec876f0bef1763",
    "int4_packed": "8eea97b44a5cff48",
    "fp8_int4": "5cb072c9816481e0",
    "idle_options": "72fbc6a70c412905",
    "fused": "f5322cd082802315",
    "compiled": "cb6bc5f54517d04c",
    "wrapper": "5e9143106fdc8550",
}


@pytest.mark.parametrize("command", FLAGS)
def test_a_command_keeps_its_flags(cli, command):
    done = cli(*command.split(), "--help")
    assert done.returncode == 0
    assert set(FLAGS[command]) - set(re.findall(r"(?<![\w-])--?[a-z-]+", done.stdout)) == set()


def test_the_python_names_are_there():
    names = ("kernel", "Unsupported", "load_cuda", "assert_correct", "Suite")
    assert all(callable(getattr(gemmbench, name)) for name in names)


def test_a_users_unchanged_kernel_stays_on_its_curve():
    suite = gemmbench.Suite(
        HERE / "kernels/kernels.py",
        gpu_shapes=None,
        cpu_shapes=["8x8x64"],
        tokens=(),
        tensor_parallel=1,
    )
    assert {name: made.version for name, made in suite.benchmarks().items()} == FINGERPRINTS
