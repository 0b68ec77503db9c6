import json

import pytest

from gemmbench.cli.arguments import request_of
from gemmbench.cli.parser import parse
from gemmbench.model.problem import Problem
from gemmbench.support.errors import UsageError
from gemmbench.worker.listing import list_specs
from gemmbench.workflows.suites import load_suites

MODEL = {"model_type": "gpt2", "n_embd": 64, "n_head": 4, "n_layer": 3, "vocab_size": 100}


def request(*words):
    return request_of(parse(words))


def test_a_model_s_shapes_come_with_their_calls(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(MODEL))
    options = ("--tokens", "1,8", "--tokens", "8", "--tensor-parallel", "2")
    made = request("check", "--shapes", "5x5x5", "--shapes", str(tmp_path), *options)
    assert made.problems == (Problem.parse("5x5x5"), *made.counts)
    assert len(made.counts) == 10
    assert made.counts[Problem.parse("8x96x64")] == 3


def test_tokens_without_a_model_are_refused_and_not_ignored():
    with pytest.raises(UsageError, match="--tokens is for a model"):
        request("check", "--shapes", "5x5x5", "--tokens", "8")


def test_a_suite_reads_the_same_files_from_its_own_folder(tmp_path):
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "asv.conf.json").touch()
    (tmp_path / "config.json").write_text(json.dumps(MODEL))
    (tmp_path / "small.csv").write_text("k,n,m\n3,2,1\n")
    (tmp_path / "benchmarks/gemm.py").write_text(
        "import gemmbench\n"
        "gemmbench.Suite(gpu_shapes='config.json', cpu_shapes=['small.csv', '4x5x6'], tokens=7)"
        ".benchmarks()"
    )
    (suite,) = load_suites(tmp_path / "benchmarks", list_specs)
    on_cpu, on_gpu = (suite.cases(device, suite.specs[:1]) for device in ("cpu", "cuda"))
    assert [str(case.problem) for case in on_cpu] == ["1x2x3", "4x5x6"]
    assert str(on_gpu[0].problem) == "7x192x64"


def test_list_gives_the_memory_that_too_large_a_shape_needs(cli):
    done = cli("list", "-k", "torch-fp32", "--shapes", "1000000x1000000x8", "8x8x8")
    assert "skipped: needs about 3,727.3 GiB" in done.stdout
    assert done.stdout.strip().endswith("runs")
