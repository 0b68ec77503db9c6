import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gemmbench.backends import registry
from gemmbench.formats.base.draws import Draws
from gemmbench.model.problem import DISTRIBUTIONS, Problem, Shape
from gemmbench.support.errors import UsageError
from gemmbench.workloads.shape_files import read_shapes
from gemmbench.workloads.sources import LARGEST_FILE

sizes = st.integers(1, 2**31 - 1)


@given(sizes, sizes, sizes, st.sampled_from(DISTRIBUTIONS))
def test_a_problem_reads_back_from_its_name(m, n, k, distribution):
    problem = Problem(Shape(m, n, k), distribution)
    assert Problem.parse(str(problem)) == problem


@pytest.mark.parametrize(
    "text", ["8x4x5x6", "8x4x5x6-skewed", "4x5x6-uniform-skewed", "3x(67+0+5)x8x8-outliers-nt"]
)
def test_batches_and_groups_read_back_too(text):
    assert str(Problem.parse(text.upper().replace("X", " × "))) == text


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("0x4x5x6", "its count, M, N and K must be from 1"),
        ("2x(1+2+3)x5x6", "the rows of each group"),
        ("(0+0)x5x6", "must be from 1"),
        ("8x4x5x6-skewd", "Did you mean skewed"),
        ("1x2x3x4x5", "is not a shape"),
    ],
)
def test_a_bad_shape_is_refused_with_the_cause(text, says):
    with pytest.raises(UsageError, match=says):
        Problem.parse(text)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_inputs_never_change(device):
    """Stored errors are comparable only while these stay as they are."""
    assert Draws(device, 0).normal(1, 3).tolist() == [
        [1.954777913804719, -0.564605580540956, -1.0557955884432886]
    ]
    assert int(Draws(device, 0).normal(300, 300).view(torch.int64).sum()) == -5598195899869855744


def test_draws_have_the_right_moments_and_no_pattern():
    draws = Draws("cpu", 7)
    first, second = draws.normal(512, 512), draws.normal(512, 512)
    assert abs(first.mean()) < 0.01
    assert first.std() == pytest.approx(1, abs=0.01)
    assert (first**4).mean() == pytest.approx(3, abs=0.1)
    for left, right in ((first, second), (first, second.t()), (first.t(), second)):
        assert (left @ right).abs().max() < 5.5 * 512**0.5
    assert (first @ first.t()).fill_diagonal_(0).abs().max() < 5.5 * 512**0.5
    assert draws.integers(64, 64, -8, 7).unique().tolist() == list(range(-8, 8))


def test_outliers_are_a_few_channels_100_to_1000_times_larger():
    operation = registry.builtin()["torch-fp32"].operation
    a = operation.random(Problem.parse("512x8x512-outliers"), "cpu", 0)["a"]
    assert a.std(0).topk(5).values.tolist() == pytest.approx([1000, 500, 250, 100, 1.1], rel=0.1)


@pytest.mark.parametrize(("name", "error"), [("cutlass-int4", 0.11), ("cutlass-fp8-row", 0.03)])
def test_quantised_operands_stand_for_the_same_weights(name, error):
    problem, kernels = Problem.parse("16x64x256"), registry.builtin()
    exact, operation = (
        kernels["torch-fp32"].operation.random(problem, "cpu", 0)["b"],
        kernels[name].operation,
    )
    _, weights = operation.format.matrices(operation.random(problem, "cpu", 0))
    assert error / 2 < (weights - exact).norm() / exact.norm() < error


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_of_shapes_reads_as_people_save_it(tmp_path, encoding):
    path = tmp_path / "shapes.txt"
    path.write_bytes('# mine\r\n\r\n 1 × 2 × 3 \r\n"4X5X6",\r\n1x2x3 # again'.encode(encoding))
    assert list(map(str, read_shapes([str(path), "7x8x9,1x2x3"]))) == ["1x2x3", "4x5x6", "7x8x9"]


@pytest.mark.parametrize(
    ("content", "says"),
    [("1x2x3\n4x5\n", "line 2: '4x5'"), ("", "no shapes"), ("0x1x1", "from 1 to"), (None, "limit")],
)
def test_a_bad_file_of_shapes_is_refused_with_the_cause(tmp_path, content, says):
    path = tmp_path / "shapes.txt"
    path.write_text(" " * (LARGEST_FILE + 1) if content is None else content)
    with pytest.raises(UsageError, match=says):
        read_shapes([str(path)])
