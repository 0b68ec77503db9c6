"""The format that CONTRIBUTING.md gives as its recipe."""

import re

import pytest

import gemmbench
from gemmbench import formats
from tests.conftest import ROOT
from tests.copies import copy_of_gemmbench

FORMAT_FILE = "gemmbench/formats/fp8_weights.py"
FP8 = {"dtype": "bfloat16", "weights": "fp8"}
KERNELS = """
import gemmbench

@gemmbench.kernel(dtype="bfloat16", weights="fp8", shapes="32x48x64")
def linear(a, codes, scales):
    return (a.float() @ codes.float() * scales).bfloat16()
"""


def example(path):
    """The block of code in CONTRIBUTING.md whose first line names this file."""
    page = (ROOT / "CONTRIBUTING.md").read_text()
    return dict(re.findall(r"```python\n# (\S+)\n(.*?)```", page, re.DOTALL))[path]


def add_to_this_process(monkeypatch, package, path, name):
    """For wrong kernels, since `check` takes seconds to confirm each in a fresh worker."""
    exec(example(path), defined := {})
    kinds = [*package.kinds(), defined[name]]
    monkeypatch.setattr(package, "kinds", lambda: kinds)


def linear(a, codes, scales, residual=0):
    return (a.float() @ codes.float() * scales + residual).bfloat16()


def test_a_new_format_is_one_file(cli):
    copy_of_gemmbench(cli.folder)
    cli.write(FORMAT_FILE, example(FORMAT_FILE))
    done = cli.check("--kernels", cli.write("kernels.py", KERNELS), "--device=cpu", "--quick")
    assert (done.returncode, done.rows["linear"]["status"]) == (0, "pass"), done.output


@pytest.mark.parametrize(
    ("wrong", "fault"),
    [
        (lambda a, codes, scales: linear(a, codes, scales[0, 0]), "scales"),
        (lambda a, codes, scales: linear(a, codes.float().clamp(max=416), scales), "packing"),
        (lambda a, codes, scales: linear(a[:, 1:], codes[1:], scales), "wrong-values"),
    ],
)
def test_a_wrong_kernel_of_a_new_format_fails_with_its_cause(monkeypatch, wrong, fault):
    add_to_this_process(monkeypatch, formats, FORMAT_FILE, "FORMAT")
    with pytest.raises(AssertionError, match=rf"\[{fault}\]"):
        gemmbench.assert_correct(wrong, device="cpu", **FP8)
