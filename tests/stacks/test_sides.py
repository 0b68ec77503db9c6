import sys
from pathlib import Path

import pytest

from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.differences import Loaded, differences
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.sides import Side
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import UsageError


@pytest.fixture
def parse(tmp_path):
    return lambda text: Side.parse(text, Catalog(tmp_path))


@pytest.mark.parametrize(
    "text",
    [
        "triton==3.1,CUDA_VISIBLE_DEVICES=0,1,+einops>=0.7,<1",
        "CUDA_VISIBLE_DEVICES=0,1, triton-3.1.0 ,+einops>=0.7,<1",
        "+einops>=0.7,<1,triton==3.1.0 CUDA_VISIBLE_DEVICES=0,1",
    ],
)
def test_a_side_joins_points_variables_and_requirements(parse, text):
    side = parse(text)
    assert side.points == [parse_point("triton-3.1.0")]
    assert side.variables == {"CUDA_VISIBLE_DEVICES": "0,1"}
    assert side.requirements == ["einops>=0.7,<1"]


def test_a_variable_may_come_first_as_in_a_shell(parse):
    side = parse("NVIDIA_TF32_OVERRIDE=0 triton==3.1.0")
    assert (side.variables, len(side.points)) == ({"NVIDIA_TF32_OVERRIDE": "0"}, 1)


def test_an_environment_is_named_by_its_python_or_its_folder(parse, tmp_path):
    (tmp_path / "env/bin").mkdir(parents=True)
    (python := tmp_path / "env/bin/python").symlink_to(sys.executable)
    assert parse(str(python)).python == parse(str(tmp_path / "env")).python == python


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not a side"),
        ("tritn==3.1.0", "Did you mean triton"),
        ("triton=3.1.0", "write triton==3.1.0"),
        ("triton-3.1.0,triton-3.2.0", "names two"),
        ("missing.whl", "no wheel"),
        ("/no/such/python", "no Python"),
        (f"cutlass={Path(__file__).parent}", "holds no include/cutlass"),
        ("worktree", "--repo"),
    ],
)
def test_a_bad_side_is_explained(parse, text, message):
    with pytest.raises(UsageError, match=message):
        parse(text)


def loaded(name, triton, **details):
    record = {"torch": "2.11.0", "triton": triton, "variables": {}}
    return Loaded(name, Stack(), record, details, "==3.6.0")


def test_breaking_torchs_pin_of_triton_is_warned_of():
    found = differences(loaded("old", "3.6.0"), loaded("new", "3.1.0"))
    assert (found.listed, found.changed) == ({"triton": ("3.6.0", "3.1.0")}, {"triton"})
    (warning,) = found.warnings
    assert "pins triton==3.6.0, and new has 3.1.0" in warning


def test_a_flags_default_may_affect_any_kernel():
    found = differences(loaded("old", "3.6.0", tf32="False"), loaded("new", "3.6.0", tf32="True"))
    assert (found.listed, found.changed) == ({"tf32": ("False", "True")}, None)
