import json
from pathlib import Path

import pytest

from gemmbench import store
from tests.conftest import ROOT
from tests.histories import record
from tests.repositories import KERNELS, NARROW, RIGHT, Repo

SUITE = """import gemmbench
globals().update(gemmbench.Suite("kernels.py", cpu_shapes=["32x32x32"]).benchmarks())
"""


def config(**nightly):
    ours = json.loads((ROOT / "asv.conf.json").read_text())
    return json.dumps(ours | {"project": "ours", "gemmbench": {"nightly": nightly}})


def night(cli, *options, **variables):
    done = cli(
        "nightly", "--json", "night.json", *options, **{"GITHUB_STEP_SUMMARY": "", **variables}
    )
    done.report = json.loads((cli.folder / "night.json").read_text())
    assert (cli.folder / "site/index.html").exists()
    return done


def test_three_nights_quiet_then_a_planted_regression_then_accepted(cli):
    repo = Repo(cli.folder)
    files = {"asv.conf.json": config(), "kernels.py": KERNELS, "impl.py": RIGHT}
    files |= {"benchmarks/__init__.py": "", "benchmarks/gemm.py": SUITE}
    first = repo.commit(files | {".gitignore": "site\nnight.*\n__pycache__\n.asv\n"})

    quiet = night(cli, "--device", "cpu", "--quick")
    assert "--quick leaves them out" in quiet.stdout and quiet.report["lightly_judged"]
    assert quiet.returncode == 0, quiet.output
    assert quiet.report["measured"] == [f"ours@{first[:10]}"] and not quiet.report["alarms"]
    assert repo.git("status", "--porcelain") == ""
    assert "results/suite.jsonl" in repo.git("ls-files")

    planted = repo.commit({"impl.py": NARROW}, "Go <b>faster</b>")
    cli.write("unfinished.txt", "the user's own")
    repo.git("add", "unfinished.txt")
    bad = night(cli, "--quick", GITHUB_STEP_SUMMARY="night.md")
    assert bad.returncode == 1, bad.output
    # The first night's commit of results is no point of its own.
    assert bad.report["measured"] == [f"ours@{planted[:10]}"]
    (alarm,) = bad.report["alarms"]
    assert alarm["culprit"] == f"ours@{planted[:10]} (Go <b>faster</b>)", alarm
    (finding,) = json.loads((cli.folder / "site/findings.json").read_text())["findings"]
    summary = (cli.folder / "night.md").read_text()
    assert finding["id"] == alarm["id"] and alarm["id"] in summary and alarm["id"] in bad.stdout
    assert planted[:10] in summary and "<b>" not in summary
    assert list((cli.folder / "site/bisected" / alarm["id"]).iterdir())
    assert repo.git("status", "--porcelain") == "A  unfinished.txt"

    cli.write("asv.conf.json", config(accepted={alarm["id"]: "bfloat16 is enough here"}))
    head = repo.git("rev-parse", "HEAD")
    accepted = night(cli, "--shapes", "32x32x32", "--quick")  # which keeps the suite's kernels
    assert accepted.returncode == 0, accepted.output
    assert "bfloat16 is enough here" in " ".join(accepted.stdout.split())
    assert not accepted.report["measured"]
    assert repo.git("rev-parse", "HEAD") == head


@pytest.mark.parametrize("asked", [True, False])
def test_a_missing_gpu_is_inconclusive_and_the_site_is_still_built(cli, asked):
    place, measurement = record(1, stack={} if asked else {"gpu": "H100"})
    store.add(cli.folder / "results", place, [measurement])
    done = night(cli, *["--device", "cuda"] * asked, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 3 and "GPU" in done.report["doubts"][0]


def test_a_budget_too_short_for_the_newest_point_is_inconclusive(cli):
    (cli.folder / "results").mkdir()
    release = {"format": 1, "point": "numpy-2.2.6", "date": "2025-05-17"}
    Path(cli.folder, "results/releases.jsonl").write_text(json.dumps(release))
    done = night(cli, "numpy-2.2.6", "--budget", "0.0001")
    assert done.returncode == 3 and done.report["postponed"] == 1
    assert "numpy-2.2.6, is not measured: the time budget ran out" in done.stdout
