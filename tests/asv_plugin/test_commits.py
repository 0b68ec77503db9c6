import json

import pytest

from gemmbench.model.problem import DEFAULT_PROBLEMS
from gemmbench.store import tracked_cases
from tests.conftest import ROOT, run_module
from tests.repositories import KERNELS, NARROW, RIGHT, Repo

ON_GPU = DEFAULT_PROBLEMS["cuda"]
SUITE = """import gemmbench
globals().update(gemmbench.Suite("kernels.py", cpu_shapes=["32x32x32"]).benchmarks())
"""


@pytest.mark.slow
def test_a_suite_tracks_its_own_commits(cli):
    config = json.loads((ROOT / "asv.conf.json").read_text()) | {"project": "mine"}
    repo = Repo(cli.folder)
    suite = {"asv.conf.json": json.dumps(config), "benchmarks/gemm.py": SUITE}
    suite |= {"benchmarks/__init__.py": "", "kernels.py": KERNELS}
    root = repo.commit(suite)
    repo.commit({"notes": "impl.py is not here yet"})
    good = repo.commit({"impl.py": RIGHT})
    bad = repo.commit({"impl.py": NARROW}, "Use <b>bfloat16</b>")

    on_cpu = {"GEMMBENCH_DEVICE": "cpu"}
    done = run_module("asv", "run", "HEAD~2..HEAD", "--steps=1", cwd=cli.folder, **on_cpu)
    assert done.returncode == 0, done.output
    # An edit in the work tree neither changes a commit's result, nor ends its curve.
    cli.write("impl.py", RIGHT)
    cli.write("kernels.py", KERNELS.replace("impl.gemm(a, b)", "impl.gemm(a, b) * 1"))
    done = cli("track", f"{root}..HEAD", "--quick", **on_cpu)
    assert done.returncode == 0, done.output
    assert "Already stored: 1 of 3" in done.output
    assert "this commit has no module impl" in done.output
    (finding,) = json.loads((cli.folder / "site/findings.json").read_text())["findings"]
    assert (finding["last_good"], finding["first_bad"]) == (f"mine@{good[:10]}", f"mine@{bad[:10]}")
    (graph,) = (cli.folder / "site/explorer/graphs").glob(
        "**/branch-mine*/**/*mine.track_error.json"
    )
    assert len(json.loads(graph.read_text())) == 2
    assert repo.git("rev-parse", "HEAD") == bad
    assert tracked_cases.read(cli.folder / "results") == ({"mine"}, {"32x32x32", *map(str, ON_GPU)})
    # A range that opens on the fault names where it began, even while the work tree is broken.
    cli.write("impl.py", "def half_written(:")
    assert f"from mine@{bad[:10]} (after mine@{good[:10]})" in " ".join(
        cli("track", "HEAD", "--quick", **on_cpu).stdout.split()
    )


def test_a_build_that_fails_is_named_as_the_cause(cli):
    Repo(cli.folder / "library").commit({"notes": "impl.py is made by the build"})
    options = ("--kernels", cli.write("kernels.py", KERNELS), "--build", "echo boom; exit 4")
    done = cli("track", "HEAD", "--repo", "library", *options)
    assert done.returncode == 3 and "its build failed: boom" in done.output
