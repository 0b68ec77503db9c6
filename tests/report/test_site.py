import json
import shlex

import pytest

from gemmbench import store
from gemmbench.commands.publish import publish as publish_command
from gemmbench.errors import UsageError
from gemmbench.report.site import write_site
from gemmbench.stacks.lines import Point
from tests.histories import WRONG, commit, record


def publish(folder, *records):
    write_site(folder, store.History(list(records), []), lambda explorer: False)
    return (folder / "index.html").read_text()


def findings(folder):
    return json.loads((folder / "findings.json").read_text(), parse_constant=pytest.fail)[
        "findings"
    ]


def test_only_a_folder_that_it_made_is_replaced(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UsageError, match="left alone"):
        publish(tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"
    assert "Nothing has been measured yet" in publish(tmp_path / "site")
    (tmp_path / "site/CNAME").write_text("mine")
    assert "cutlass on gpu" in publish(tmp_path / "site", record(5))
    assert (tmp_path / "site/CNAME").read_text() == "mine"


def test_what_was_only_skipped_is_not_called_right(tmp_path):
    assert "Nothing has been measured yet" in publish(tmp_path, record(5, status="skipped"))


def test_a_release_links_to_the_commits_that_broke_and_fixed_it(tmp_path):
    history = [record(5), record(6, **WRONG), record(7, status="skipped"), record(8)]
    page = publish(tmp_path, *history)
    assert "https://github.com/NVIDIA/cutlass/compare/v3.5.0...v3.6.0" in page
    assert "https://github.com/NVIDIA/cutlass/compare/v3.6.0...v3.8.0" in page


def test_a_commit_is_linked_only_to_a_web_page(tmp_path):
    local = Point("cutlass@", (2,), "b" * 40, "Break it", "javascript:steal()")
    page = publish(tmp_path, record(1, point=commit(1)), record(2, point=local, **WRONG))
    assert f'href="{commit(1).url}"' in page
    assert "Break it" in page and "steal()" not in page
    assert findings(tmp_path)[0]["first_bad_commit"] == "b" * 40


@pytest.mark.parametrize(
    ("line", "timer", "device"),
    [("cutlass", "graph", []), ("torch", "clock", ["--device", "cpu"]), ("numpy", "clock", [])],
)
def test_the_bisect_command_survives_a_shell(tmp_path, line, timer, device):
    case = {"kernel": "it's $(mine)", "problem": "1x2x3-uniform", "timer": timer}
    old, new = Point(line, (2, 5, 0)), Point(line, (2, 6, 0))
    publish(tmp_path, record(5, point=old, **case), record(6, point=new, **case, **WRONG))
    assert shlex.split(findings(tmp_path)[0]["bisect"]) == [
        *("gemmbench", "bisect", f"{line}-2.5.0", f"{line}-2.6.0"),
        *("-k", "it's $(mine)/", "--shapes", "1x2x3-uniform", *device),
    ]


def test_a_fault_with_no_good_point_has_nothing_to_bisect(tmp_path):
    assert "No earlier point is known to be good" in publish(tmp_path, record(5, **WRONG))
    assert findings(tmp_path)[0]["bisect"] is None


def test_a_slowdown_shows_what_else_changed(tmp_path):
    old, new = ([{"name": "gemm", "registers": count}] for count in (168, 255))
    page = publish(tmp_path, record(5, launches=old), record(6, launches=new, seconds=2e-3))
    assert "registers: 168 → 255" in page and "kernel launched:" not in page


def test_a_doubtful_newest_point_is_shown_and_is_no_finding(tmp_path):
    seconds = {10: 1.3e-3, 20: 1.3e-3, 39: 1.2e-3}
    history = [record(i, point=commit(i), seconds=seconds.get(i, 1e-3)) for i in range(40)]
    assert "may be 20% slower" in publish(tmp_path, *history)
    report = json.loads((tmp_path / "findings.json").read_text())
    assert (report["findings"], report["unclear"][0]["first_bad"]) == ([], str(commit(39)))


@pytest.mark.parametrize(
    "spoiled",
    [
        {"stack": "text"},
        {"launches": [1]},
        {"claim": None},
        {"errors": {"relative": -1}},
        {"errors": {"relative": 10**400}},
        {"samples": [1e-320], "control_samples": []},
        {"curve": {"python": 3}},
    ],
)
def test_a_damaged_file_is_named_and_left_alone_and_the_rest_is_published(
    tmp_path, monkeypatch, spoiled
):
    monkeypatch.chdir(tmp_path)
    results = tmp_path / "private/results"
    for place, measurement in (record(5), record(6, log="half \ud800", **WRONG), record(7)):
        store.add(results, place, [measurement])
    path = place.path(results)
    path.write_text(text := json.dumps(json.loads(path.read_text()) | spoiled))
    assert publish_command(results, tmp_path / "site") == 0
    page = (tmp_path / "site/index.html").read_text()
    assert f"<li>gpu/{path.name} has 1 of 1 lines" in page
    assert [row["first_bad"] for row in findings(tmp_path / "site")] == ["cutlass-3.6.0"]
    assert path.read_text() == text
