"""The lines that lie under a GPU's kernels, on real releases, and what changed between two."""

import shutil

import pytest
import torch

from gemmbench import store
from gemmbench.stacks import tags
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.machine import find_gpu
from gemmbench.stacks.memory_map import loaded_binaries
from tests.test_gpu_history import reported

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.index,
    pytest.mark.skipif(not find_gpu() or find_gpu().arch != 90, reason="needs an sm90 GPU"),
]


def tracked(cli, points, kernel):
    """The stack of each point, on which the kernel must have passed."""
    code, report = reported(cli, "track", ",".join(points), f"-k={kernel}/1024x1024x1024")
    assert (code, report["measured"]) == (0, points)
    records = store.read_all(cli.folder / "results").records
    assert {m.status for _, m in records} == {"pass"}
    return {place.point.release: m.stack for place, m in records}


@pytest.mark.parametrize(
    ("line", "releases", "kernel"),
    [
        ("ptxas", ["13.0.88", "13.4.92"], "triton-tma-bf16"),
        ("cutlass-dsl", ["4.2.1", "4.3.5"], "cutlass-dsl-bf16"),
    ],
)
def test_each_release_is_the_one_that_ran(cli, line, releases, kernel):
    stacks = tracked(cli, [f"{line}-{release}" for release in releases], kernel)
    assert [stacks[release][line] for release in releases] == releases


def test_a_release_of_cutlass_that_is_only_a_tag_is_tracked(cli):
    if parse_point(tag := "cutlass-4.7.0") not in tags.cached("cutlass"):
        pytest.skip(f"needs a GEMMBENCH_CACHE from gemmbench prepare {tag}")
    assert tracked(cli, [tag], "cutlass-bf16")["4.7.0"]["cutlass"] == "4.7.0"


def test_torch_runs_on_the_copy_of_cublas_that_it_is_given(cli):
    """The worker fails to start unless its memory map shows that copy."""
    torch.ones(8, 8, device="cuda") @ torch.ones(8, 8, device="cuda")
    (copy := cli.folder / "copy").mkdir()
    for library in (path for path in loaded_binaries() if path.name.startswith("libcublas")):
        shutil.copy(library, copy / ".".join(library.name.split(".")[:3]))
    _, report = reported(cli, "compare", "installed", "cublas=copy", "-k=torch-bf16/1024x1024x1024")
    assert "cublas" in report["differences"]
    assert {row["accuracy"] for row in report["results"]} == {"same"}


def test_a_report_on_two_tritons_says_what_changed_in_tf32x3(cli):
    sides, case = ("triton-3.6.0", "triton-3.9.0"), "-k=triton-tf32x3/1024x1024x1024"
    _, report = reported(cli, "compare", *sides, case, "--markdown=comment.md")
    code = report["results"][0]["code"]
    assert code["identical"] is False
    for side in (code["old"], code["new"]):
        assert side["main_loop"]["tensor"] and side["registers"] and side["resident_warps"]
        assert (cli.folder / report["listings"] / side["listing"]).stat().st_size
    assert "This holds ptxas still" in (cli.folder / "comment.md").read_text()
