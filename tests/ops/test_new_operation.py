"""The operation that CONTRIBUTING.md gives as its recipe, alone and on that page's format."""

import pytest

import gemmbench
from gemmbench import formats, ops
from tests.copies import copy_of_gemmbench
from tests.formats.test_new_format import FORMAT_FILE, INT8, add_to_this_process, example, linear

OPERATION_FILE = "gemmbench/ops/biased.py"
ON_FLOAT32 = """
@gemmbench.kernel(op="biased")
def dense(a, b, bias):
    return a @ b + bias
"""

biases = {}


def caches_its_bias(a, b, bias):
    return a @ b + biases.setdefault(id(bias), (bias, bias.clone()))[1]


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
        (lambda a, b, bias: a @ b, {}, "mishandles its input bias"),
        (caches_its_bias, {}, "misses new values of bias"),
        (lambda a, b, bias: a.bfloat16().float() @ b + bias, {}, "input A keeps 7 fraction bits"),
        (lambda a, b, scales, bias: linear(a, b, 1, bias), INT8, "scales are wrong"),
        (lambda a, b, s, bias: linear(a, b, s, bias * s), INT8, "mishandles its input bias"),
    ],
)
def test_a_wrong_kernel_of_a_new_operation_fails_with_its_cause(
    monkeypatch, wrong, declared, cause
):
    add_to_this_process(monkeypatch, formats, FORMAT_FILE, "FORMAT")
    add_to_this_process(monkeypatch, ops, OPERATION_FILE, "OPERATION")
    with pytest.raises(AssertionError, match=cause):
        gemmbench.assert_correct(wrong, device="cpu", op="biased", **declared)
