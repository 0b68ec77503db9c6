"""What the page recommends and shows, in Chromium. Each made-up history is a line of one site."""

from dataclasses import replace
from urllib.parse import urlencode

import pytest

from gemmbench.model.history import History, TrackedCases
from gemmbench.model.measurement import WORST_ERROR, SideBySide
from gemmbench.model.point import Point
from gemmbench.report.site import write_site
from gemmbench.report.site.remarks import Remarks
from tests.histories import PROBED, WRONG, commit, record

pytestmark = pytest.mark.xdist_group("browser")

SLOW, SMALL = {"seconds": 2e-3}, {"problem": "1x1x1"}
MARKUP = "</script><a href='https://example.com'>\"mine\"</a><img src=x>"
SAME = SideBySide(1, "settled-3.1.0", "same", 1.001, 0.99, 1.01, 1e-3, 0.02, (1.0,), "", "")


def commits(count, wrong):
    return [record(i, point=commit(i), **(WRONG if wrong(i) else {})) for i in range(count)]


def replay(minor, kernel, calls, seconds):
    workload = ("--workload", "my step.json")
    return record(minor, kernel=kernel, calls=calls, seconds=seconds, noise=0, workload=workload)


HISTORIES = {
    "eventful": [
        *(record(1), record(2, **SLOW), record(3, **SLOW), record(4, **WRONG)),
        *(record(5, status="crashed"), record(6, status="skipped"), record(7)),
        *(record(8, error=1e-2), record(9, error=1e-2)),
    ],
    "skipped": [
        *(record(minor, **SMALL) for minor in (5, 6, 7)),
        *(record(5), record(6, **WRONG), record(7, status="skipped")),
    ],
    "sparse": [*(record(5, kernel=name) for name in "abc"), record(6, kernel="a")],
    "bisected": [*(record(5, problem=f"{m}x8x8") for m in (1, 2, 3)), record(6, problem="1x8x8")],
    "lost": [*(record(5, kernel=name) for name in "abc"), *(record(6, kernel=k) for k in "ab")],
    "never-right": [record(5, kernel="a"), record(5, kernel="z", **WRONG)],
    "on-purpose": [record(5, expected_wrong=True, **WRONG)],
    "light": [record(1, probes="none"), record(2, **PROBED), record(3, probes="quick")],
    "renamed": [record(5, kernel="gone"), record(6, kernel="gone", **WRONG), record(7)],
    "unmended": [record(5), record(6, **WRONG), record(7, kernel="a")],
    "yanked": [record(1), record(2)],
    "creep": [record(minor, seconds=1e-3 * 1.03**minor, noise=0) for minor in range(6)],
    "mended": [
        record(minor, seconds=ms * 1e-3, noise=0) for minor, ms in enumerate([1, 1.04, 2, 1.08])
    ],
    "settled": [record(1, noise=0), record(2, control=0.8e-3, noise=0, side_by_side=(SAME,))],
    "two-controls": [
        *(record(1, problem=problem, noise=0, **SLOW) for problem in ("8x8x8", "4x4x4")),
        record(1, control=1e-1, **SMALL),
    ],
    "workload": [
        *(replay(1, "a", 100, 1e-3), replay(1, "b", 1, 3e-3)),
        *(replay(2, "a", 100, 1.2e-3), replay(2, "b", 1, 1e-3)),
    ],
    "off-the-scale": [
        *(record(5, error=0), record(6, status="fail", error=WORST_ERROR)),
        record(7, status="crashed", errors={}, samples=[], control_samples=[]),
    ],
    "long": [
        *commits(100, lambda i: 30 <= i < 40),
        *(record(i, point=commit(i), kernel="rare") for i in (5, 70)),
    ],
    "restless": commits(100, lambda i: i % 2),
    "markup": [
        record(
            i,
            point=Point("mine@", (i,), f"<b>{i}" * 10, MARKUP),
            kernel=MARKUP + name,
            **dict.fromkeys(("machine", "reason", "log", "claim"), MARKUP),
            **{"curve": {MARKUP: MARKUP}, "stack": {MARKUP: MARKUP}},
            **(WRONG if i and not name else {}),
        )
        for i in range(2)
        for name in ("", "2", "3")
    ],
}
HISTORIES["two-controls"][-1].measurement.control = "other"
# Going to an address within the page is many times quicker than loading it.
FOLLOW = """address => {
    history.pushState(null, "", address);
    dispatchEvent(new PopStateEvent("popstate"));
}"""


@pytest.fixture(scope="module")
def opened(tab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    records = [
        stored._replace(place=place._replace(point=replace(place.point, line=line)))
        for line, history in HISTORIES.items()
        for stored in history
        for place in [stored.place]
    ]
    kernels, problems = ({getattr(m, key) for _, m in records} for key in ("kernel", "problem"))
    tracked = TrackedCases(kernels - {"gone"}, problems)
    remarks = Remarks(yanked={Point("yanked", (3, 2, 0)): ""})
    write_site(folder, History(records, []), lambda _: False, tracked, remarks=remarks)
    tab.goto((folder / "index.html").as_uri())
    tab.locator("#answer .verdict").wait_for()


@pytest.fixture
def show(page, opened):
    def shown(line, **choice):
        page.evaluate(FOLLOW, "?" + urlencode({"line": line, **choice}, doseq=True))
        return page.locator("#answer").inner_text()

    return shown


def grid(page):
    rows = """rows => rows.map(row => [
        row.querySelector("a").textContent, [...row.cells].slice(1).map(cell => cell.dataset.state)
    ])"""
    return dict(page.locator("#grid-rows tbody tr").evaluate_all(rows))


def read_out(graph):
    graph.locator(".point").first.wait_for(state="attached")
    return graph.locator(".point").evaluate_all("points => points.map(point => point.ariaLabel)")


def test_a_finding_marks_every_release_until_its_fix(page, show):
    answer = show("eventful")
    assert grid(page)["gemm"] == [
        *("right", "slower", "slower", "wrong", "failed", "not measured", "right"),
        *("less accurate", "less accurate"),
    ]
    assert answer.startswith("Pin eventful-3.7.0") and "Avoid 3.4.0 to 3.6.0" in answer
    assert "Against 3.9.0, it is more accurate on 1 of 1 shape (5×)." in answer


@pytest.mark.parametrize(
    ("line", "choice", "verdict", "states"),
    [
        ("skipped", {}, "Pin skipped-3.5.0", ["right", "wrong", "not measured"]),
        ("skipped", {"shape": "1x1x1"}, "Pin skipped-3.7.0", ["right"] * 3),
        ("sparse", {}, "Pin sparse-3.5.0", None),
        ("sparse", {"kernel": "a"}, "Pin sparse-3.6.0", None),
        ("bisected", {}, "Pin bisected-3.5.0", None),
        ("lost", {}, "Pin lost-3.6.0", None),
        ("lost", {"kernel": [*"abc"]}, "Pin lost-3.5.0\n\nThe newest, 3.6.0, did not run c.", None),
        ("on-purpose", {}, "Pin on-purpose-3.5.0", ["wrong on purpose"]),
        ("light", {}, "Pin light-3.1.0", ["lightly judged", "wrong", "lightly judged"]),
        ("renamed", {}, "Pin renamed-3.7.0", None),
        ("unmended", {}, "Pin unmended-3.5.0", None),
        ("yanked", {}, "Pin yanked-3.1.0", ["right"] * 2),
    ],
)
def test_only_a_release_that_is_vouched_for_is_recommended(
    page, show, line, choice, verdict, states
):
    answer = show(line, **choice)
    assert answer.startswith(verdict) and ("lightly judged there" in answer) == (line == "light")
    assert states is None or grid(page)["gemm"] == states


def test_when_no_release_is_right_the_pin_names_what_is_broken_and_its_row_comes_first(page, show):
    answer = show("never-right")
    assert answer.startswith("No release is right on every kernel.")
    assert "Broken there: z." in answer and list(grid(page)) == ["z", "a"]


@pytest.mark.parametrize(
    ("line", "old", "new", "said"),
    [
        ("eventful", 1, 3, "▼ slower on 1 of 1 shape"),
        ("eventful", 3, 1, "▲ faster on 1 of 1 shape"),
        ("eventful", 1, 7, ""),
        ("eventful", 1, 4, "✕ wrong on 1 of 1 shape"),
        ("eventful", 5, 7, "✓ no longer wrong on 1 of 1 shape"),
        ("eventful", 4, 5, "✕ wrong on both on 1 of 1 shape"),
        ("eventful", 1, 9, "≈ less accurate on 1 of 1 shape"),
        ("creep", 0, 1, ""),
        ("creep", 0, 5, "perhaps slower on 1 of 1 shape"),
        ("mended", 0, 3, "perhaps slower on 1 of 1 shape"),
        ("settled", 1, 2, ""),
    ],
)
def test_any_two_releases_go_side_by_side(page, show, line, old, new, said):
    show(line, old=f"3.{old}.0", new=f"3.{new}.0")
    tags = page.locator(".trades .tag").all_inner_texts()
    assert [text.partition(" (")[0] for text in tags] == [said] * bool(said)


def test_a_workloads_calls_decide_its_pin_and_give_its_total(page, show):
    answer = show("workload")
    assert answer.startswith("Pin workload-3.1.0") and "from 121 ms to 103 ms (−14.9%)" in answer
    assert page.locator("#comparison .command").inner_text() == (
        "gemmbench compare workload-3.1.0 workload-3.2.0 --workload 'my step.json'"
    )


def test_one_release_alone_still_shows_its_figures(page, show):
    show("workload", old="3.1.0", new="3.1.0")
    assert "multiplies is 103 ms, over 2 replayed products" in page.locator(".total").inner_text()
    assert page.locator(".shapes td").all_inner_texts()[:3] == ["2.0e-3", "1 ms", "1.00× cublas"]


def test_ratios_to_two_controls_are_not_averaged(page, show):
    show("two-controls")
    row = page.locator("#grid-rows tbody tr").inner_text()
    assert "time ÷ cublas, on 2 of 3 shapes" in row and "time 2.00×" in row


def test_a_link_to_what_was_not_measured_says_so(page, show):
    assert show("eventful", kernel="nothing").startswith("None of these kernels was measured")
    assert "not measured here: nothing" in page.locator("#choose-kernel summary").inner_text()
    show("eventful", old="9.9")
    assert "no results for 9.9" in page.locator("#comparison").inner_text()


def test_a_long_line_folds_into_runs_in_which_nothing_changed(page, show):
    show("long", old=commit(0).release, new=commit(99).release, kernel="gemm")
    assert grid(page) == {"gemm": ["right", "right", "wrong", "right", "right"]}
    runs = [text.split(", ")[1] for text in page.locator(".grid thead small").all_inner_texts()[:3]]
    assert runs == ["29 commits", "10 commits", "59 commits"]
    show("long", old=commit(0).release)
    assert [state == "right" for state in grid(page)["rare"]] == [0, 1, 0, 0, 1, 0]


def test_a_line_that_changes_at_every_commit_keeps_its_newest_columns(page, show):
    show("restless")
    assert len(grid(page)["gemm"]) == 60
    assert page.locator(".grid thead th").last.inner_text() == commit(99).release
    assert "leaves out 40 older commits" in page.locator("#grid").inner_text()


def test_what_has_no_place_on_a_scale_is_still_drawn(page, show):
    show("off-the-scale")
    assert read_out(page.locator("#graphs figure").first) == [
        *("3.5.0: error 0", "3.6.0: wrong; error not finite", "3.7.0: failed; no output"),
    ]


def test_users_text_stays_text(page, show):
    show("markup", kernel=[MARKUP, MARKUP + "2"])
    page.locator("#own-findings summary").click()
    page.locator("#own-findings a").click()
    finding = page.locator(".finding[open]")
    assert finding.locator(".sentence strong").first.inner_text() == MARKUP
    assert read_out(finding.locator("figure").first)[0].startswith("<b>0<b>0<b </script>")
    assert finding.locator("text.x").first.text_content() == "<b>0<b>0<b"
    assert list(grid(page)) == [MARKUP, MARKUP + "2"]
    assert read_out(page.locator(".tradeoff").first)[0].startswith(MARKUP + "2")
    assert page.locator("img, b, svg a, a[href='https://example.com']").count() == 0
