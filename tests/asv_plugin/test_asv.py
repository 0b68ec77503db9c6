"""Plain asv, from a copy of the checkout's suite, over real numpy releases."""

import json
import re
import shutil
import socket
import sys

import pytest

from gemmbench import store
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.machine import machine_name
from tests.conftest import ROOT, run_module

pytestmark = [
    pytest.mark.index,
    pytest.mark.xdist_group("asv"),
    pytest.mark.skipif(sys.version_info < (3, 11), reason="numpy 2.3 needs Python 3.11"),
]
OLD, NEW = "numpy-2.2.6", "numpy-2.3.0"


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    shutil.copy(ROOT / "asv.conf.json", folder)
    shutil.copytree(ROOT / "benchmarks", folder / "benchmarks")
    done = asv(folder, "run", f"{OLD}..{NEW}", "--bench", "256x192x512")
    assert done.returncode == 0, done.output
    return folder


def asv(folder, *arguments, **variables):
    done = run_module("asv", *arguments, cwd=folder, **variables)
    assert "Traceback" not in done.output, done.output
    return done


def test_run_stores_whole_measurements_of_the_lines_own_kernels(suite):
    records = store.read_all(suite / "results").records
    assert sorted(
        (str(place.point), m.stack["numpy"], m.kernel, m.status) for place, m in records
    ) == [
        (release, release[6:], kernel, "pass")
        for release in (OLD, NEW)
        for kernel in ("numpy-contiguous", "numpy-strided")
    ]
    assert (
        {place.machine for place, _ in records} == {machine_name("cpu")} != {socket.gethostname()}
    )


def test_asv_holds_the_same_figures_as_the_whole_measurements(suite):
    for place, m in store.read_all(suite / "results").records:
        (file,) = (suite / "results" / place.machine).glob(f"{place.point.hash[:8]}-*.json")
        rows = json.loads(file.read_text())["results"]
        for series, figure in {
            "time_gemm": m.time.value,
            "track_ratio": m.ratio.value,
            "track_error": m.error,
        }.items():
            values, (problems,), version, *_ = rows[f"gemm.{m.kernel.replace('-', '_')}.{series}"]
            assert values[problems.index("'256x192x512'")] == pytest.approx(figure)
            assert version == m.fingerprint


@pytest.mark.slow
def test_track_lists_the_same_benchmarks_as_asvs_discovery_and_keeps_its_figures(suite):
    files = {path: path.read_text() for path in suite.glob("results/*/*-gemmbench-*.json")}
    listed = (suite / "results/benchmarks.json").read_text()
    (suite / "results/benchmarks.json").unlink()
    done = run_module("gemmbench", "track", f"{OLD},{NEW}", "-k", "256x192x512", cwd=suite)
    assert done.returncode == 0 and "Already stored: 2 of 2" in done.stderr, done.output
    assert (suite / "results/benchmarks.json").read_text() == listed
    assert len(files) == 2 and {path: path.read_text() for path in files} == files


def test_discovery_lists_the_gpu_benchmarks_here_too(suite):
    listed = json.loads((suite / "results/benchmarks.json").read_text())
    assert "'128x2048x2048'" in listed["gemm.cutlass_int4_f32scales.track_error"]["params"][0]


def test_compare_picks_the_machine_that_has_both_releases(suite):
    (suite / "results/other").mkdir()
    (suite / "results/other/machine.json").write_text('{"machine": "other", "version": 1}')
    done = asv(suite, "compare", OLD, "numpy==2.3", PIP_NO_INDEX="1")
    assert done.returncode == 0 and f"<{NEW}>" in done.stdout
    assert "numpy_strided.time_gemm('256x192x512')" in done.stdout
    assert "track_ratio" in done.stdout and not re.search(r"\.[0-9]{9}", done.stdout)


def test_publish_draws_one_curve_with_a_tag_for_each_release(suite):
    done = asv(suite, "publish", PIP_NO_INDEX="1")
    assert (done.returncode, "Skipping results" in done.output) == (0, False)
    index = json.loads((suite / ".asv/html/index.json").read_text())
    (graph,) = (suite / ".asv/html/graphs").glob(
        "**/branch-numpy/**/gemm.numpy_strided.time_gemm.json"
    )
    assert [point[0] for point in json.loads(graph.read_text())] == [
        index["tags"][OLD],
        index["tags"][NEW],
    ]
    assert index["revision_to_hash"][str(index["tags"][NEW])] == parse_point(NEW).hash


def test_a_releases_parent_is_the_one_before(suite):
    done = asv(suite, "compare", f"{NEW}^", NEW, PIP_NO_INDEX="1")
    assert done.returncode == 0 and f"<{OLD}>" in done.stdout


@pytest.mark.slow
def test_a_dry_run_stores_nothing(suite):
    before = store.read_all(suite / "results")
    assert asv(suite, "run", NEW, "--dry-run", "--bench", "strided.*127x129x255").returncode == 0
    assert store.read_all(suite / "results") == before


def test_a_mistyped_release_is_named(suite):
    done = asv(suite, "run", f"{OLD}..numpy-2.2.60", "--no-pull")
    assert done.returncode == 1 and "is not a known release" in done.output
