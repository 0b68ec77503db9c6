"""Each command on a workload, against a torch whose commits make one kind of call wrong."""

import json
import shutil

import pytest
import torch

import gemmbench
from gemmbench import store
from gemmbench.model.product import LeftOut, Product, Tensor, Workload
from gemmbench.workloads.reading import read_workload
from gemmbench.workloads.workload_file import write_workload
from tests.conftest import ROOT
from tests.repositories import Repo

TORCH = """
import importlib, os, sys

here, path = os.path.dirname(os.path.dirname(__file__)), sys.path[:]
sys.path[:] = [entry for entry in path if entry != here]
sys.modules["patches"] = sys.modules.pop("torch")
torch = importlib.import_module("torch")
sys.path[:] = path
"""
# Only a float32 product with a transposed A, as in a weight's gradient, loses bits.
NARROW_GRADIENTS = """
def mm(a, b):
    if a.dtype == torch.float32 and a.stride(0) == 1:
        a = a.bfloat16().float()
    return torch.mm(a, b, out=a.new_empty(len(a), b.shape[1]))

torch.kept = torch.library.Library("aten", "IMPL")
torch.kept.impl("mm", mm, "CPU")
"""
OWN_KERNELS = """
    import gemmbench

    @gemmbench.kernel()
    def any_layout(a, b):
        return a @ b

    @gemmbench.kernel(contiguous=True, a_layout="column")
    def gradients(a, b):
        return a @ b

    @gemmbench.kernel(dtype="bfloat16")
    def other_type(a, b):
        return a @ b
"""
FORWARD, GRADIENT = "addmm-fp32-nt", "mm-fp32-tn"


@pytest.fixture
def step(cli):
    """Three calls of a linear layer, and their weights' gradients."""
    layer = torch.nn.Linear(32, 24)
    with gemmbench.capture(cli.folder / "step.json"):
        for _ in range(3):
            layer(torch.ones(16, 32)).backward(torch.ones(16, 24))
    return "step.json"


def rows_of(done):
    return [line.split() for line in done.stdout.splitlines()]


def report_of(cli):
    return json.loads((cli.folder / "out.json").read_text())


def test_check_totals_the_replays_and_names_what_it_could_not_replay(cli, step):
    def product(dtype, device="cpu"):
        tensors = tuple(Tensor(name, dtype, (8, 8), (8, 1)) for name in ("self", "mat2"))
        return Product("mm", tensors, device=device)

    products = read_workload([str(cli.folder / step)]).products
    products += (product("complex64"), product("float32", "cuda"))
    attention = LeftOut("aten::flash", "fused attention", 2, 0.25)
    write_workload(cli.folder / step, Workload(products, (attention,)))
    done = cli.check("--workload", step, "--device=cpu", "--quick")
    assert done.returncode == 0, done.output
    keys = ("shape", "dtype", "a_layout", "b_layout", "bias", "batch", "groups", "calls")
    assert {name: [done.rows[name][key] for key in keys] for name in (FORWARD, GRADIENT)} == {
        FORWARD: [[16, 24, 32], "float32", "row", "column", True, 1, 1, 3],
        GRADIENT: [[24, 32, 16], "float32", "column", "row", False, 1, 1, 3],
    }
    seconds = 3 * (done.rows[FORWARD]["seconds"] + done.rows[GRADIENT]["seconds"])
    assert done.report["total"] == {"seconds": pytest.approx(seconds), "problems": 2}
    assert "over only 2 of 4 products" in done.stdout
    assert "no format for complex64" in done.rows["mm-complex64-nn"]["reason"]
    assert done.rows["mm-fp32-nn-cuda"]["reason"] == "it ran on cuda"
    assert "aten::flash (fused attention), 2 calls, 25.0% of the time" in done.stdout


def test_list_gives_each_product_to_the_kernels_that_can_take_it(cli, step):
    replays = rows_of(cli("list", "--workload", step))
    assert [f"{FORWARD}/16x24x32", "float32", "row", "column", "yes", "1"] in [
        row[:6] for row in replays
    ]
    done = cli("list", "--workload", step, "--kernels", cli.write("kernels.py", OWN_KERNELS))
    assert [row[:4] for row in rows_of(done)[1:-2]] == [
        ["any_layout/24x32x16-tn", "float32", "column", "row"],
        ["gradients/24x32x16", "float32", "column", "row"],
    ]
    assert f"{FORWARD} (no kernel of yours takes it), 3 calls" in done.stdout


@pytest.mark.parametrize("command", ["check", "nightly"])
def test_a_damaged_workload_is_a_wrong_call_and_writes_nothing(cli, step, command):
    cli.write(step, (cli.folder / step).read_text()[:-40])
    done = cli(command, "--workload", step)
    assert done.returncode == 2 and step in done.stderr and "damaged" in done.stderr
    assert [path.name for path in cli.folder.iterdir()] == [step]


@pytest.mark.slow
def test_a_night_follows_the_installed_torch_in_a_job(cli, step):
    options = ("--workload", step, "-k", GRADIENT, "--quick", "--no-commit", "--json", "out.json")
    done = cli("nightly", *options, GITHUB_STEP_SUMMARY="")
    assert done.returncode == 0, done.output
    assert "The workload has 2 products, in 6 calls." in report_of(cli)["notes"]
    ((place, m),) = store.read_all(cli.folder / "results").records
    assert (place.point.line, m.kernel, m.status, m.calls) == ("torch", GRADIENT, "pass", 3)
    assert m.workload == (f"--workload={step}",)


def test_asv_gets_a_benchmark_for_each_kind_of_call(cli, step):
    classes = gemmbench.Suite(workload=cli.folder / step).benchmarks()
    assert {name: made.params for name, made in classes.items()} == {
        "addmm_fp32_nt": [["16x24x32"]],
        "mm_fp32_tn": [["24x32x16"]],
    }


@pytest.mark.slow
def test_compare_names_the_product_that_another_torch_gets_wrong(cli, step):
    repo = Repo(cli.folder / "repo")
    repo.commit({"torch/__init__.py": TORCH})
    cli.write("repo/torch/__init__.py", TORCH + NARROW_GRADIENTS)
    options = ("--repo=repo", "--quick", "--threshold=900", "--markdown=out.md")
    done = cli("compare", "HEAD", "--workload", step, *options, "--json", "out.json")
    report = report_of(cli)
    assert done.returncode == 1, done.output
    wrong, right = report["results"]
    assert (wrong["kernel"], wrong["accuracy"], right["accuracy"]) == (GRADIENT, "worse", "same")
    assert wrong["new"]["fault"] == "input-bits" and wrong["id"] != right["id"]
    assert report["total"]["old_seconds"] == pytest.approx(3 * right["old"]["seconds"])
    for text in (done.stdout, (cli.folder / "out.md").read_text()):
        assert "Total GEMM time: " in text and "over only 1 of 2 products" in text


@pytest.mark.slow
def test_a_suites_workload_is_tracked_and_its_fault_bisected_to_a_script(cli, step):
    torches = Repo(cli.folder / "torches")
    torches.commit({"torch/__init__.py": TORCH})
    culprit = torches.commit({"torch/__init__.py": TORCH + NARROW_GRADIENTS})
    shutil.copy(ROOT / "asv.conf.json", cli.folder)
    (cli.folder / "benchmarks").mkdir()
    cli.write("benchmarks/__init__.py", "")
    suite = f"import gemmbench\nglobals().update(gemmbench.Suite(workload={step!r}).benchmarks())"
    cli.write("benchmarks/gemm.py", suite)
    options = ("-k", GRADIENT, "--device=cpu", "--quick", "--json", "out.json")

    done = cli("track", *options)
    ((place, m),) = store.read_all(cli.folder / "results").records
    assert report_of(cli)["totals"] == [
        {"point": str(place.point), "seconds": pytest.approx(3 * m.time.value), "problems": 1}
    ], done.output

    done = cli("bisect", "HEAD~1", "HEAD", "--repo=torches", *options)
    assert (done.returncode, report_of(cli)["after"]) == (0, culprit), done.output
    account = (cli.folder / "bisect-report/README.md").read_text()
    assert account.index("FAIL") < account.index("PASS")
