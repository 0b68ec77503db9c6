"""What `compare` says of the code behind a change on a GPU. The measurements are made up."""

import json
import re
import subprocess
from dataclasses import replace

import pytest

from gemmbench.cli.arguments import request_of
from gemmbench.cli.parser import parse
from gemmbench.report.comparison import Comparison
from gemmbench.stacks import listings
from gemmbench.stacks.cache import cache_dir
from gemmbench.stacks.differences import Differences, Loaded
from gemmbench.stacks.stack import Stack
from gemmbench.support.files import write_text
from gemmbench.workflows import compare as workflow
from gemmbench.workflows import interruption
from tests.verdicts.test_code_changes import GEMM, LOOP
from tests.verdicts.test_compare import row, seen

SPILLS = replace(GEMM, digest="c" * 16, main_loop=LOOP | {"LDL": 6}, spill_bytes=24)
SLOWER = row(seen(code=(GEMM,)), seen(code=(SPILLS,)), 1.2)
SAME = row(seen(problem="8x8x8"), seen(problem="8x8x8"))
HOLDING = (
    "gemmbench compare triton-3.6.0,ptxas-12.8.93 triton-3.9.0,ptxas-12.8.93 --quick "
    "-k k/512x512x2048\n"
)


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(interruption, "until_interrupted", lambda run: run())
    for code, text in ((GEMM, "HGMMA\n"), (SPILLS, "HGMMA\nLDL\n")):
        write_text(cache_dir(listings.FOLDER, listings.file_name(code)), text)

    def run(rows, *options, ptxas="13.0.88"):
        sides = [
            Loaded(f"triton-{v}", Stack(), {"gpu": "H100", "triton": v, "ptxas": p}, {}, None)
            for v, p in (("3.6.0", "12.8.93"), ("3.9.0", ptxas))
        ]
        result = Comparison(*sides, Differences({}, None, []), rows, {})
        monkeypatch.setattr(workflow, "compare", lambda *_, **__: result)
        arguments = parse(["compare", *(side.name for side in sides), "--quick", *options])
        arguments.run(arguments, request_of(arguments))
        return capsys.readouterr().out

    return run


def listing_diff(report, folder):
    (command,) = re.findall("diff -u .*", report)
    return subprocess.run(command, shell=True, cwd=folder, capture_output=True, text=True).stdout


def test_every_report_gives_the_difference_and_the_listings_go_with_it(compare, tmp_path):
    printed = compare([SLOWER, SAME], "--markdown", "my out/pr.md", "--json", "out.json")
    comment = (tmp_path / "my out/pr.md").read_text()
    for report, folder in ((printed, tmp_path), (comment, tmp_path / "my out")):
        assert "the launched code differs; its main loop has 30 → 36 instructions" in report
        assert "ptxas 12.8.93 and 13.0.88" in report and HOLDING in report
        assert "\n+LDL\n" in listing_diff(report, folder)
    report = json.loads((tmp_path / "out.json").read_text())
    code, unchanged = (one["code"] for one in report["results"])
    assert (code["identical"], code["new"]["main_loop"]["spill"], unchanged) == (False, 6, None)
    assert report["listings"] == "my out/pr-listings"
    assert (tmp_path / report["listings"] / code["old"]["listing"]).read_text() == "HGMMA\n"


def test_with_no_report_the_listings_are_read_in_the_cache(compare, tmp_path):
    printed = compare([SLOWER], ptxas="12.8.93")
    assert "\n+LDL\n" in listing_diff(printed, tmp_path) and "ptxas" not in printed
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


def test_where_nothing_changed_nothing_is_said_or_saved(compare, tmp_path):
    printed = compare([SAME], "--json", "out.json")
    assert "ptxas" not in printed and "diff -u" not in printed
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "out.json"]
