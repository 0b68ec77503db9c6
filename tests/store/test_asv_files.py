import json
import math
import shutil

import pytest
from asv.results import Results
from asv.runner import BenchmarkResult

from gemmbench import store
from gemmbench.model.spec import Spec
from gemmbench.store import asv_files
from gemmbench.store.asv_benchmarks import benchmarks_of
from tests.conftest import ROOT
from tests.histories import PROBED, WRONG, record

NAME, PLACE = "gemm.gemm.track_error", record(1).place


def benchmarks(*problems, kernel="gemm", fingerprint="f"):
    spec = Spec(kernel, "bfloat16", "bfloat16", "bfloat16", fingerprint=fingerprint)
    return benchmarks_of("gemm", spec, list(problems))


def track(results, problem, error, fingerprint="f"):
    _, measurement = record(1, problem=problem, error=error, fingerprint=fingerprint)
    store.add(results, PLACE, [measurement])
    ours = benchmarks(problem, fingerprint=fingerprint)
    asv_files.write_results(results, PLACE, ours, 0, edited=False)
    asv_files.add_to_listing(results, asv_files.listing_of(ours))


def asv_figures(results, place, name=NAME):
    """By problem, as asv reads them, less those that were not run."""
    file = Results.load(str(asv_files.result_path(results, place)))
    params = file.get_result_params(name)
    pairs = zip(params[0], file.get_result_value(name, params), strict=True)
    return {p.strip("'"): value for p, value in pairs if value is None or not math.isnan(value)}


def listed(results):
    return json.loads((results / "benchmarks.json").read_text())


def test_what_only_asv_holds_is_kept(tmp_path):
    track(tmp_path, "8x8x8", 0.5)
    PLACE.path(tmp_path).unlink()
    file = Results.load(str(asv_files.result_path(tmp_path, PLACE)))
    theirs = {"name": "other.time_it", "version": "v", "params": []}
    file.add_result(theirs, BenchmarkResult([7.0], [None], [None], 0, "", None))
    file.save(str(tmp_path))
    asv_files.add_to_listing(tmp_path, {"other.time_it": theirs})

    track(tmp_path, "4x4x4", 0.25)
    assert asv_figures(tmp_path, PLACE) == {"4x4x4": 0.25, "8x8x8": 0.5}
    file = Results.load(str(asv_files.result_path(tmp_path, PLACE)))
    assert file.get_result_value("other.time_it", []) == [7.0]
    assert listed(tmp_path)["other.time_it"] == theirs
    assert listed(tmp_path)[NAME]["params"] == [["'4x4x4'", "'8x8x8'"]]


def test_an_edited_kernel_does_not_inherit_the_figures_of_its_older_form(tmp_path):
    track(tmp_path, "8x8x8", 0.5)
    track(tmp_path, "4x4x4", 0.25, fingerprint="edited")
    assert asv_figures(tmp_path, PLACE) == {"4x4x4": 0.25}


def test_a_file_that_asv_wrote_is_left_as_it_is_and_is_made_again_the_same(tmp_path):
    results = shutil.copytree(ROOT / "results", tmp_path / "results")
    place, m = store.read_file(next(results.glob("nvidia-h100*/cutlass-4.2.0-*.jsonl"))).records[0]
    path, machine = asv_files.result_path(results, place), results / place.machine / "machine.json"
    before = path.read_text(), machine.read_text()
    old = json.loads(before[0])
    problems = [p.strip("'") for p in listed(results)["gemm.cutlass_simt.time_gemm"]["params"][0]]
    ours = benchmarks(*problems, kernel="cutlass-simt", fingerprint=m.fingerprint)
    asv_files.write_results(results, place, ours, old["date"], edited=False)
    assert (path.read_text(), machine.read_text()) == before

    path.write_text(before[0][:100])
    asv_files.write_results(results, place, ours, old["date"], edited=False)
    new, started_at = json.loads(path.read_text()), old["result_columns"].index("started_at")
    assert new | {"results": 0, "durations": 0} == old | {"results": 0, "durations": 0}
    assert len(new["results"]) == 3
    for name, row in new["results"].items():
        del row[started_at], old["results"][name][started_at]
        assert row == old["results"][name]
    assert path.with_suffix(".damaged").read_text() == before[0][:100]


def test_a_wrong_result_gives_asv_its_error_and_no_time(tmp_path):
    cases = {
        "1x1x1": {},
        "2x2x2": WRONG,
        "3x3x3": PROBED,
        "4x4x4": WRONG | {"expected_wrong": True},
    }
    store.add(tmp_path, PLACE, [record(1, problem=p, **fields)[1] for p, fields in cases.items()])
    asv_files.write_results(tmp_path, PLACE, benchmarks(*cases), 0, edited=False)
    timed = {"1x1x1": pytest.approx(1, rel=0.01), "2x2x2": None, "3x3x3": None}
    assert asv_figures(tmp_path, PLACE, "gemm.gemm.track_ratio") == timed
    timed["1x1x1"] = pytest.approx(1e-3, rel=0.01)
    assert asv_figures(tmp_path, PLACE, "gemm.gemm.time_gemm") == timed
    errors = {"1x1x1": 2e-3, "2x2x2": 1.05, "3x3x3": None, "4x4x4": 1.05}
    assert asv_figures(tmp_path, PLACE) == errors
