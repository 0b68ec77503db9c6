import gzip
import json
import shlex
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup

from gemmbench import store
from gemmbench.cli.arguments import request_of
from gemmbench.cli.parser import parse
from gemmbench.model.code import KernelCode
from gemmbench.model.history import History, TrackedCases
from gemmbench.model.measurement import SideBySide
from gemmbench.model.point import Point
from gemmbench.report.site import write_site
from gemmbench.report.site.remarks import Remarks
from gemmbench.support.errors import UsageError
from gemmbench.verdicts.alarms import Alarm
from tests.histories import WRONG, commit, record


def publish(folder, *records, **known):
    write_site(folder, History(list(records), []), lambda explorer: False, **known)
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
    assert "1 version of cutlass" in publish(tmp_path / "site", record(5))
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
    arguments = parse(["publish", "--results", str(results)])
    assert arguments.run(arguments, request_of(arguments)) == 0
    page = (tmp_path / "site/index.html").read_text()
    assert f"<li>gpu/{path.name} has 1 of 1 lines" in page
    assert [row["first_bad"] for row in findings(tmp_path / "site")] == ["cutlass-3.6.0"]
    assert path.read_text() == text


def test_a_fault_in_a_kernel_that_was_renamed_is_closed(tmp_path):
    history = [record(5), record(6, **WRONG), record(7, kernel="renamed")]
    publish(tmp_path, *history)
    assert findings(tmp_path)[0]["open"]
    page = publish(tmp_path, *history, tracked_cases=TrackedCases({"renamed"}, {"128x128x128"}))
    (finding,) = findings(tmp_path)
    assert (finding["open"], finding["fixed_in"]) == (False, None)
    assert "No longer tracked." in page and "Not fixed" not in page


@pytest.mark.parametrize(("last", "fixed_in"), [(6, "cutlass-3.7.0"), (7, None)])
def test_a_shape_that_was_dropped_before_the_fix_does_not_keep_a_fault_open(
    tmp_path, last, fixed_in
):
    dropped = [record(n, problem="1x1x1", **WRONG) for n in range(6, last + 1)]
    history = [record(5), record(6, **WRONG), record(7), record(8), *dropped]
    publish(tmp_path, *history, tracked_cases=TrackedCases({"gemm"}, {"128x128x128"}))
    assert [(f["open"], f["fixed_in"]) for f in findings(tmp_path)] == [(False, fixed_in)]


def test_a_fault_on_commits_that_no_branch_has_is_not_open(tmp_path):
    page = publish(tmp_path, record(1, point=commit(1), **WRONG), abandoned={"cutlass@"})
    assert not findings(tmp_path)[0]["open"] and "No branch has that commit now." in page


def test_the_machine_last_in_use_comes_first_and_those_of_one_day_go_by_name(tmp_path):
    times = {"a": "2026-01-01T09:00", "b": "2026-03-01T02:00", "c": "2026-03-01T03:00"}
    page = publish(tmp_path, *(record(5, machine=m, measured_at=at) for m, at in times.items()))
    data = json.loads(BeautifulSoup(page, "html.parser").find(id="data").text)
    assert [line["machine"] for line in data["lines"]] == ["b", "c", "a"]


def test_a_fault_that_grew_says_from_where(tmp_path):
    page = publish(tmp_path, record(5), record(6, **WRONG), record(7, status="fail", error=9))
    assert "It is worse from cutlass-3.7.0, and now: 9." in page


@pytest.mark.parametrize(("name", "text"), [("a-00000000.jsonl", ""), ("a.json", '{"cut')])
def test_an_emptied_file_and_a_damaged_one_of_asvs_are_named_and_kept(cli, name, text):
    (cli.folder / "results/gpu").mkdir(parents=True)
    path = cli.folder / cli.write(f"results/gpu/{name}", text)
    done = cli("publish")
    assert done.returncode == 0 and name in done.stderr and path.read_text() == text
    assert name in (cli.folder / "site/index.html").read_text()


@pytest.mark.parametrize("text", ["", "{\n<<<<<<< HEAD\n}", "[]", "\0"])
def test_a_config_that_is_not_json_is_a_wrong_call(cli, text):
    cli.write("asv.conf.json", text)
    done = cli("publish")
    assert done.returncode == 2 and done.stderr.startswith("gemmbench: asv.conf.json ")


def groups(page):
    """Each group's summary, with its kernels."""
    return [
        (
            " ".join(group.summary.text.split()),
            [s.text for s in group.select(".members .sentence > strong:first-child")],
        )
        for group in BeautifulSoup(page, "html.parser").select(".group")
    ]


def test_findings_that_share_a_point_and_a_cause_are_one_group(tmp_path):
    tail = [
        WRONG | {"reason": f"It drops the last {n} of K at {at}."}
        for n, at in ((3, "8x8x3"), (17, "8x8x17-outliers"))
    ]
    lean, spilled = ([{"registers": 255, "spill_bytes": count}] for count in (0, 64))
    later = {
        "a": tail[0],
        "b": tail[1],
        "other-fault": WRONG | {"reason": "It ignores its scales."},
        "c": {"seconds": 3e-3, "launches": spilled},
        "d": {"seconds": 2e-3, "launches": spilled},
        "no-spill": {"seconds": 2e-3, "launches": lean},
    }
    history = [record(5, kernel=name, launches=lean, noise=0) for name in [*later, "other-point"]]
    history += [record(6, kernel=name, noise=0, **fields) for name, fields in later.items()]
    (wrong, first), (slower, second) = groups(
        publish(tmp_path, *history, record(7, kernel="other-point", **tail[0]))
    )
    assert (first, second) == (["a", "b"], ["c", "d"])
    assert "2 kernels are wrong from cutlass-3.6.0. Not fixed." in wrong
    assert "are up to 3× slower in cutlass-3.6.0" in slower and "spills more" in slower
    assert len(findings(tmp_path)) == 7


def test_faults_that_are_fixed_in_part_are_grouped_apart_and_stay_open(tmp_path):
    history = []
    for kernel, fixed in (("a", True), ("b", True), ("c", False)):
        worst = WRONG | {"error": 9.0, "kernel": kernel, "problem": "1x1x1"}
        history += [record(n, kernel=kernel, **WRONG) for n in (6, 7)]
        history.append(record(6, **worst))
        history.append(record(7, kernel=kernel, problem="1x1x1") if fixed else record(7, **worst))
    page = publish(tmp_path, *history)
    ((summary, kernels),) = groups(page)
    assert kernels == ["a", "b"] and "Fixed only in part." in summary
    assert page.count(">Fixed in cutlass-3.7.0 at 1x1x1, but not at 128x128x128.<") == 2
    assert page.count(">Not fixed.<") == 1
    assert [(f["open"], f["fixed_in"]) for f in findings(tmp_path)] == [(True, None)] * 3


def test_every_alarm_has_its_id_on_the_page_and_an_accepted_finding_says_why(tmp_path):
    history = [record(5), record(6, **WRONG)]
    publish(tmp_path, *history)
    of_finding = findings(tmp_path)[0]["id"]
    alarm = Alarm(of_finding, "gpu", "cutlass", "gemm", "broke", "point", "", "", "", {}, "")
    alarms = [
        replace(alarm, state="accepted", note="<i>Not</i> shipped"),
        replace(alarm, id="0123456789ab", cause="pin", sentence="It crept.", state="confirmed"),
    ]
    page = BeautifulSoup(publish(tmp_path, *history, remarks=Remarks(alarms)), "html.parser")
    (accepted,), (crept,) = (page.find_all(id=alarm.id) for alarm in alarms)
    assert "Accepted: <i>Not</i> shipped" in accepted.summary.text
    assert "gemmbench accept" not in accepted.text
    assert "It crept." in crept.text and "gemmbench accept 0123456789ab --why" in crept.text


@pytest.mark.parametrize("damaged", [None, b"text", gzip.compress(b"cut short")[:-9]], ids=range(3))
def test_a_finding_says_how_its_code_changed_and_links_the_listings_that_open(tmp_path, damaged):
    old, new = (
        KernelCode("gemm", digest=digit * 16, main_loop={"HGMMA": 12, "BAR": barriers})
        for digit, barriers in (("a", 2), ("b", 6))
    )
    (tmp_path / "gpu/listings").mkdir(parents=True)
    (tmp_path / f"gpu/listings/{new.digest}.sass.gz").write_bytes(gzip.compress(b"HGMMA"))
    if damaged:
        (tmp_path / f"gpu/listings/{old.digest}.sass.gz").write_bytes(damaged)
    history = [record(5, code=(old,)), record(6, code=(new,), seconds=2e-3)]
    page = publish(tmp_path / "site", *history, remarks=Remarks(results=tmp_path))
    (link,) = BeautifulSoup(page, "html.parser").select("a[href^=listings]")
    assert "2 → 6 barrier" in page and link.text == "cutlass-3.6.0"
    assert (tmp_path / "site" / link["href"]).read_text() == "HGMMA"


def test_a_triton_finding_says_how_to_hold_its_assembler_still(tmp_path):
    old, new = (
        {"point": Point("triton", (3, minor, 0)), "stack": {"triton": minor, "ptxas": ptxas}}
        for minor, ptxas in ((1, "12.4.99"), (6, "12.8.93"))
    )
    page = publish(tmp_path, record(1, **old), record(6, seconds=2e-3, **new))
    assert "compare triton-3.1.0,ptxas-12.4.99 triton-3.6.0,ptxas-12.4.99 -kgemm/" in page


def test_a_step_that_was_timed_side_by_side_gives_those_times(tmp_path):
    timed = SideBySide(
        1, "cutlass-3.5.0", "worse", 1.04, 1.03, 1.05, 2e-3, 0.02, (1.04,) * 3, "", ""
    )
    page = publish(tmp_path, record(5), record(6, seconds=1.06e-3, side_by_side=(timed,)))
    assert "is 4% slower" in page and "2 ms to 2.08 ms (side by side)" in page
    assert "1.040× the old time (1.030 to 1.050), timed in turns by 3 pairs" in page


def test_a_package_with_no_known_repository_has_no_link_to_commits(tmp_path):
    old, new = (Point("scipy", (1, minor, 0)) for minor in (15, 16))
    page = publish(tmp_path, record(1, point=old), record(2, point=new, **WRONG))
    assert "gemmbench bisect scipy-1.15.0 scipy-1.16.0" in page and "/compare/" not in page
