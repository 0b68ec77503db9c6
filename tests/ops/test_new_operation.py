"""The operation that CONTRIBUTING.md gives as its recipe, alone and on that page's format."""

import pytest

import gemmbench
from gemmbench import formats, ops
from tests.copies import copy_of_gemmbench
from tests.formats.test_new_format import FORMAT_FILE, FP8, add_to_this_process, example, linear

OPERATION_FILE = "gemmbench/ops/residual.py"
ON_FLOAT32 = """
@gemmbench.kernel(op="residual")
def dense(a, b, residual):
    return a @ b + residual
"""

residuals = {}


def caches_its_residual(a, b, residual):
    return a @ b + residuals.setdefault(id(residual), (residual, residual.clone()))[1]


def test_a_new_operation_is_one_file_and_works_with_a_new_format(cli):
    copy_of_gemmbench(cli.folder)
    for path in (FORMAT_FILE, OPERATION_FILE):
        cli.write(path, example(path))
    kernels = cli.write("kernels.py", example("kernels.py") + ON_FLOAT32)
    done = cli.check("--kernels", kernels, "--shapes=32x48x64", "--device=cpu", "--quick")
    statuses = {name: row["status"] for name, row in done.rows.items()}
    assert statuses == {"linear": "pass", "dense": "pass"}, done.output


@pytest.mark.parametrize(
    ("wrong", "declared", "cause"),
    [
        (lambda a, b, residual: a @ b, {}, "mishandles its input residual"),
        (caches_its_residual, {}, "misses new values of residual"),
        (
            lambda a, b, residual: a.bfloat16().float() @ b + residual,
            {},
            "input A keeps 7 fraction bits",
        ),
        (lambda a, b, scales, residual: linear(a, b, 1, residual), FP8, "leaves out scales"),
        (
            lambda a, b, s, residual: linear(a, b, s, residual * s),
            FP8,
            "mishandles its input residual",
        ),
    ],
)
def test_a_wrong_kernel_of_a_new_operation_fails_with_its_cause(
    monkeypatch, wrong, declared, cause
):
    add_to_this_process(monkeypatch, formats, FORMAT_FILE, "FORMAT")
    add_to_this_process(monkeypatch, ops, OPERATION_FILE, "OPERATION")
    with pytest.raises(AssertionError, match=cause):
        gemmbench.assert_correct(wrong, device="cpu", op="residual", **declared)
