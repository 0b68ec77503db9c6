import itertools
import math
import runpy

import pytest
import torch

from gemmbench.backends.backend import Reproducer
from gemmbench.judge.budget import Expected
from gemmbench.judge.export import export
from gemmbench.model.problem import Problem
from gemmbench.workflows.bisect.evidence import write_script
from tests.judge.planted import PLANTED
from tests.judge.score import under_test


def rule_of_the_script(folder):
    write_script(folder, Reproducer(""), error_limit=None, seconds_limit=None)
    return runpy.run_path(str(folder / "reproduce.py"))["wrong_elements"]


def exported(name, problem, folder, **options):
    """The reply, the saved product's shape, and whether one call on the file's inputs is wrong."""
    kernel, path = PLANTED[name].kernel, folder / "inputs.pt"
    reply = export(under_test(kernel, 0), Problem.parse(problem), str(path), False, True, **options)
    saved = torch.load(path)
    due = saved["expected"]
    out = torch.full(due.shape, torch.nan, dtype=saved["dtype"])
    arguments = kernel.prepared(saved["inputs"])
    result = kernel.run(arguments, out if kernel.takes_out(arguments) else None).double()
    return reply, due.shape, bool(rule_of_the_script(folder)(saved, result).any())


@pytest.mark.parametrize("keeps_infinity", [False, True])
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.int32])
def test_the_script_fails_the_elements_that_the_judge_does(dtype, keeps_infinity, tmp_path):
    values = [0, 1, -2, 65504, 1e5, 1e39, math.inf, -math.inf, math.nan]
    grid = itertools.product(values, [0, 1.5, 100, math.inf], values)
    due, budget, out = torch.tensor(list(grid), dtype=torch.float64).unbind(1)
    saved = {"expected": due, "budget": budget, "dtype": dtype, "keeps_infinity": keeps_infinity}
    judged = Expected(due, budget, keeps_infinity=keeps_infinity).wrong(out.to(dtype))
    assert torch.equal(rule_of_the_script(tmp_path)(saved, out.to(dtype).double()), judged)


@pytest.mark.parametrize(
    "name",
    [
        "five_bits_short",
        "narrow_partials_only_when_k_is_long",
        "scales_lose_their_sign",
        "last_row_wrong",
        "k_tail_dropped",
        "wrong_when_k_is_one",
        "last_tile_unwritten",
        "k_tail_masked_in_one_operand",
        "subnormals_flushed",
        "nan_swallowed",
        "splits_infinity_in_two",
        "the_tail_reads_the_next_row",
    ],
)
@pytest.mark.slow
def test_a_fault_that_only_a_probe_finds_shows_on_the_saved_inputs(name, tmp_path):
    reply, _, wrong = exported(name, "64x128x256", tmp_path)
    assert (wrong, reply.hidden) == (True, False)


def test_a_fault_that_no_single_call_shows_is_said_to_be_hidden(tmp_path):
    reply, _, wrong = exported("order_changes_with_each_call", "64x128x256", tmp_path)
    assert (wrong, reply.hidden) == (False, True)


@pytest.mark.parametrize(
    ("name", "shrink", "shape"),
    [
        ("truncated_tf32", True, (128, 256)),
        ("truncated_tf32", False, (129, 512)),
        ("last_row_wrong", True, (129, 512)),
    ],
)
def test_large_inputs_are_cut_down_only_where_the_fault_stays(name, shrink, shape, tmp_path):
    assert exported(name, "129x512x256", tmp_path, shrink=shrink)[1:] == (shape, True)
