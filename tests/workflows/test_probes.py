"""Every way in holds a kernel to the probes, and a pass is remembered."""

import json
from pathlib import Path

import pytest

from gemmbench import store
from gemmbench.model.problem import Problem
from gemmbench.report import comparison
from gemmbench.report.cache import usage_text
from gemmbench.stacks.sides import Side
from gemmbench.workflows.cache import cache_usage
from gemmbench.workflows.compare import compare
from gemmbench.workflows.context import context_of
from gemmbench.workflows.request import Request
from tests.conftest import run_module
from tests.repositories import KERNELS, RIGHT, Repo
from tests.workflows.test_nightly import SUITE, config, night

DROPS_THE_TAIL = """
def gemm(a, b):
    k = a.shape[1] // 32 * 32
    return a[:, :k] @ b[:k]
"""
FIRST_RELEASE = Path(__file__).parents[1] / "promises/format1/nightly/results"
# A file that is only appended to is no input, so counting calls does not void a pass.
COUNTED = """
    import pathlib, gemmbench, impl

    @gemmbench.kernel(dtype="float32")
    def mine(a, b):
        with open("calls", "a") as calls:
            calls.write(f"{len(a)}x{b.shape[1]}x{len(b)} ")
        return impl.gemm(a, b) * int(pathlib.Path("factor.txt").read_text())
"""


@pytest.mark.slow
def test_a_fault_that_only_a_probe_finds_fails_under_asv_track_and_nightly(cli):
    files = {"asv.conf.json": config(), "kernels.py": KERNELS, "impl.py": DROPS_THE_TAIL}
    Repo(cli.folder).commit(files | {"benchmarks/__init__.py": "", "benchmarks/gemm.py": SUITE})
    results = cli.folder / "results"
    done = run_module("asv", "run", "HEAD^!", cwd=cli.folder, GEMMBENCH_DEVICE="cpu")
    assert done.returncode != 0 and "mine is wrong in ours@" in done.output, done.output
    ((place, first),) = store.read_all(results).records
    assert (first.status, first.by_probe, first.probes) == ("fail", True, "all")
    (asv_file,) = results.glob("*/*-gemmbench-*.json")
    rows = json.loads(asv_file.read_text())["results"]
    assert rows["gemm.mine.track_error"][0][0] is rows["gemm.mine.time_gemm"][0][0] is None
    assert first.samples

    def as_the_first_release_stored_it():
        old = json.loads(next(FIRST_RELEASE.glob("*/ours@*.jsonl")).read_text())
        row = json.loads(place.path(results).read_text().splitlines()[0])
        row = {key: row[key] for key in old} | {"status": "pass", "reason": "", "fault": ""}
        place.path(results).write_text(json.dumps(row) + "\n")

    def figures():
        m = store.read_place(results, place)[first.key]
        return m.status, m.by_probe, m.probes, m.digest, m.samples, m.errors, m.measured_at

    expected = figures()
    as_the_first_release_stored_it()
    done = night(cli, "--device=cpu", "--no-commit")
    assert (done.returncode, figures()) == (1, expected), done.output
    assert "a probe shows it" in done.report["alarms"][0]["sentence"]

    as_the_first_release_stored_it()
    done = cli("track", "HEAD", "--device=cpu", "--shapes=32x32x32,64x64x64", "--json", "out.json")
    assert figures() == expected, done.output
    (change,) = json.loads((cli.folder / "out.json").read_text())["changes"]
    assert (change["change"], change["problems"]) == ("broke", ["32x32x32", "64x64x64"])


@pytest.mark.slow
def test_a_pass_stands_until_the_kernel_or_a_file_that_it_reads_changes(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    edited = [
        cli.write(*f) for f in (("kernels.py", COUNTED), ("impl.py", RIGHT), ("factor.txt", "1"))
    ]
    request = Request((), cli.folder / "kernels.py", (Problem.parse("8x8x8"),), "cpu", quick=True)

    def was_probed():
        shapes = set(Path("calls").read_text().split())
        Path("calls").write_text("")
        return "256x512x768" in shapes

    for first_time in (True, False):
        context = context_of(request)
        side = Side.parse("installed", context.catalog)
        result = compare(context, side, side, threshold=10)
        assert was_probed() == first_time
        assert "--quick leaves them out" in comparison.for_terminal(result)

    for name in [None, *edited]:
        if name:
            cli.write(name, Path(name).read_text() + "\n")
        with request.runner() as runner:
            Path("calls").touch()
            assert runner.probe_cases(request.cases(runner.specs))["mine"].status == "pass"
        assert was_probed() == bool(name), name
    assert "probes that a kernel passed" in usage_text(cache_usage([]))
