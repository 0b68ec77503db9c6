"""The site of the committed results in headless Chromium, which reaches nothing but files."""

import json
import re
import shutil
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from playwright.sync_api import expect

from gemmbench import store
from gemmbench.model.history import History
from gemmbench.model.spec import Spec
from gemmbench.report.site import write_site
from gemmbench.stacks.releases import Releases
from gemmbench.store import asv_files
from gemmbench.store.asv_benchmarks import benchmarks_of
from tests.browser import DESKTOP, PHONE
from tests.conftest import ROOT, Cli
from tests.histories import record
from tests.release_history import ReleaseHistory

pytestmark = pytest.mark.xdist_group("browser")

PACKAGES = ROOT / ".gemmbench/browser/node_modules"
FROM_PACKAGES = {
    "jquery-3.3.1.min.js": "jquery/dist/jquery.min.js",
    "jquery.flot.min.js": "flot/jquery.flot.js",
    "jquery.flot.time.min.js": "flot/jquery.flot.time.js",
    "jquery.flot.selection.min.js": "flot/jquery.flot.selection.js",
    "jquery.flot.categories.min.js": "flot/jquery.flot.categories.js",
    "jquery.flot.orderBars.js": "flot-orderbars/js/jquery.flot.orderBars.js",
    "stupidtable.min.js": "stupid-table-plugin/stupidtable.min.js",
    "md5.min.js": "blueimp-md5/js/md5.min.js",
    "bootstrap.min.js": "bootstrap/dist/js/bootstrap.min.js",
    "bootstrap.min.css": "bootstrap/dist/css/bootstrap.min.css",
}


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    """Without the H200, whose lines grow with each release."""
    cli = Cli(tmp_path_factory.mktemp("committed"))
    shutil.copytree(ROOT / "results", cli.folder / "results", ignore=lambda *_: ["nvidia-h200"])
    done = cli("publish", PIP_NO_INDEX="1")
    assert done.returncode == 0 and "Warning" not in done.output
    return cli.folder / "site"


@pytest.fixture
def visit(page, committed):
    def go(address=""):
        page.goto("about:blank")
        page.goto((committed / "index.html").as_uri() + address)
        page.locator("#answer .verdict").wait_for()

    return go


def finding_of(committed, kernel):
    findings = json.loads((committed / "findings.json").read_text())["findings"]
    return next(row for row in findings if row["kernel"] == kernel)


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_first_screen_says_what_the_site_is_and_has_the_int4_fault(page, visit, screen):
    page.set_viewport_size(screen)
    visit()
    expect(page.get_by_text("This site tracks 53 kernels")).to_be_in_viewport(ratio=1)
    expect(page.locator("#glance a").first).to_have_text("cutlass 4.2.0")
    fault = page.locator(".sentence", has_text="cutlass-int4-f32scales is wrong from cutlass-3.6.0")
    expect(fault.first).to_contain_text("Fixed in cutlass-3.8.0.")
    expect(fault.first).to_contain_text("BF16 × INT4 weights")
    expect(fault.first).to_be_in_viewport(ratio=1)


def test_with_two_gpus_the_newer_history_answers_first_and_the_older_stays(page, tmp_path):
    write_site(tmp_path, store.read_all(ROOT / "results"), lambda _: False)
    page.goto((tmp_path / "index.html").as_uri() + "?line=triton&kernel=triton-tf32x3")
    expect(page.locator("#answer")).to_contain_text(re.compile("Avoid .*3.2.0.*On nvidia-h200"))
    page.locator("#lines a", has_text="nvidia-h100").first.click()
    expect(page.locator("#answer")).to_contain_text(re.compile("Pin triton-3.6.0.*On nvidia-h100"))


def test_a_reader_chooses_kernels_and_shapes_and_the_link_keeps_them(page, visit):
    visit()
    page.locator("#choose-kernel summary").click()
    page.get_by_label("Filter the kernels").fill("3×tf32")
    page.get_by_role("checkbox", name="triton-tf32x3").check()
    trade = (
        "Against 3.1.0, it is more accurate on 8 of 8 shapes (41.6× to 143×) and faster on "
        "6 of 8 shapes (11% to 15%), but slower on 1 of 8 shapes (2.37×)."
    )
    expect(page.locator("#answer")).to_contain_text(trade)
    expect(page.locator(".verdict")).to_have_text("Pin triton-3.6.0")
    expect(page.locator(".grid td").last).to_contain_text("a trademore accurate on 8faster on 6")
    page.locator("#choose-shape summary").click()
    page.get_by_role("checkbox", name="999x1001x1003").check()
    page.locator("#old").select_option("3.6.0")
    page.locator("#new").select_option("3.1.0")
    link = urlsplit(page.url).query
    assert parse_qs(link).items() >= {"kernel": ["triton-tf32x3"], "old": ["3.6.0"]}.items()
    visit(f"?{link}")
    expect(page.locator(".shapes tbody td")).to_have_text(
        [
            "1.7e-7 → 7.0e-6 ≈ 41.6× less accurate",
            "208.4 µs → 88.1 µs ▲ 2.37× faster",
            "3.40× → 1.43× cublas-float32",
        ]
    )


def test_each_number_of_a_grid_has_a_label_and_each_ratio_its_control(page, visit):
    visit("?kernel=triton-bf16")
    row = page.locator(".grid tbody tr")
    expect(row).to_contain_text(re.compile("÷ cublas-bfloat16.*error 1.8e-3time 1.45×"))
    page.locator("#lines a", has_text="torch").click()
    expect(row).to_contain_text(re.compile("÷ plain-cuda-bfloat16.*time 0.09"))


def test_the_known_cases_are_apart_and_none_is_the_fastest(page, visit):
    visit()
    for section in ("#findings", "#line", "#answer", "#tradeoff"):
        assert "known-" not in page.locator(section).text_content()
    assert "8x8192x8192" not in page.locator("#tradeoff option").all_text_contents()
    expect(page.locator("#known .group .figures").first).to_contain_text("python-reported and")
    page.get_by_role("link", name="known-cutlass-python-reported").click()
    expect(page.locator(".grid td").last).to_contain_text("wrong on purpose")


def test_a_marker_keeps_its_meaning_from_one_shape_to_the_next(page, visit):
    visit()
    markers = """points => points.map(point => [
        point.ariaLabel.split(/[()]/)[1], point.getAttribute("d") + getComputedStyle(point).fill
    ])"""
    seen, counts = set(), set()
    for shape in ("4096x4096x4096", "999x1001x1003"):
        page.locator("#tradeoff select").select_option(shape)
        page.locator("#tradeoff .point").first.wait_for(state="attached")
        drawn = set(map(tuple, page.locator("#tradeoff .point").evaluate_all(markers)))
        seen, counts = seen | drawn, counts | {len(drawn)}
    assert len(counts) == 2
    assert len(seen) == len(dict(seen)) == len({marker for _, marker in seen})


def test_a_findings_link_opens_its_evidence_and_its_points_take_the_keyboard(
    page, visit, committed
):
    row = finding_of(committed, "triton-tf32")  # which is inside a group
    visit(f"#{row['id']}")
    finding = page.locator(f"[id='{row['id']}']")
    expect(finding.locator("summary")).to_be_in_viewport()
    for text in (row["bisect"], "python 3.12"):
        expect(finding.get_by_text(text)).to_be_visible()
    expect(finding.locator(".point").first).to_be_attached()
    for key in ("Tab", "Tab", "Tab", "ArrowLeft"):  # its shape, its errors, its times
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.ariaLabel").startswith("3.1.0: time 33.6 µs (")
    expect(finding.locator(".readout").nth(1)).to_contain_text("3.1.0: time 33.6 µs")


def test_choosing_a_kernel_and_a_shape_draws_them_with_wrong_times_off_the_line(page, visit):
    visit()
    page.locator(".grid").get_by_role("link", name="cutlass-int4-f32scales").click()
    page.locator("#graphs").get_by_label("Shape").select_option("128x2048x2048")
    error, time, _ = page.locator("#graphs figure").all()
    expect(error.locator(".cross").first).to_have_attribute(
        "aria-label", re.compile("3.6.0: wrong; error 1.35, budget")
    )
    expect(error.locator("text.y").first).to_have_text("1e1")
    assert re.sub("[^ML]", "", time.locator(".curve").get_attribute("d")) == "MML"
    assert re.sub("[^ML]", "", time.locator(".interval").get_attribute("d")) == "ML" * 3
    expect(time.locator(".cross")).to_have_count(2)


def test_graphs_follow_a_switch_to_dark_mode(page, visit):
    visit()
    label = page.locator("#graphs text").first
    expect(label).to_have_css("fill", "rgb(27, 31, 36)")
    page.emulate_media(color_scheme="dark")
    expect(label).to_have_css("fill", "rgb(230, 233, 237)")
    page.emulate_media(color_scheme="light")


def test_back_returns_to_the_readers_place(page, visit):
    visit()
    page.locator("#unchanged > summary").click()
    page.locator(".grid").get_by_role("link", name="cutlass-int4", exact=True).click()
    cell = page.locator(".grid td.wrong a").first
    cell.focus()
    top = page.evaluate("scrollY")
    for leave_the_page in (False, True):
        page.keyboard.press("Enter")
        expect(page.locator(".finding[open] > summary")).to_be_in_viewport()
        if leave_the_page:
            page.goto("about:blank")
            page.go_back()
            expect(page.locator(".finding[open] > summary")).to_be_in_viewport()
        page.go_back()
        expect(cell).to_be_focused()
        expect(page.locator("#graphs strong")).to_have_text("cutlass-int4")
        assert page.evaluate("scrollY") == top > 0


def test_a_phone_shows_the_grids_figures_and_fits_the_page(page, visit):
    page.set_viewport_size(PHONE)
    visit("#history")
    cells = page.locator(".grid tr", has_text="cutlass-int4-f32scales").locator("td")
    for text in ("time 1.89×", "error 1.39", "time 1.85×"):
        expect(cells.get_by_text(text).first).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    link = page.get_by_role("link", name="asv explorer")
    expect(link.locator("..")).to_contain_text("needs the internet")
    link.click()
    expect(page.get_by_text("python -m http.server")).to_be_in_viewport()


def test_a_long_history_of_releases_stays_short_and_fits_the_screen(page, tmp_path):
    write_site(tmp_path, History(ReleaseHistory(kernels=12).records(), []), lambda _: False)
    page.goto((tmp_path / "index.html").as_uri())
    row = page.locator("#grid-rows tbody tr").first
    expect(row.locator("td")).to_have_count(35)
    expect(row.locator("td", has_text="error")).to_have_count(2)
    assert page.locator("#grid-rows").evaluate("box => box.scrollWidth == box.clientWidth")
    assert page.locator("#findings > :is(.group, .finding)").count() <= 5
    page.get_by_label("Show figures in every column").check()
    expect(row.locator("td", has_text="error")).to_have_count(35)
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_the_committed_numpy_line_has_its_speed_up_and_no_false_alarm(committed):
    findings = json.loads((committed / "findings.json").read_text())["findings"]
    assert [row for row in findings if row["line"] == "numpy"] == []
    assert "faster in numpy-2.3.0" in (committed / "index.html").read_text()


def open_the_explorer(tab, folder, packages=FROM_PACKAGES):
    if not PACKAGES.is_dir():
        pytest.skip("needs the explorer's npm packages: run .ci/install-browser")

    def answer(route):
        address = urlsplit(route.request.url)
        if address.hostname != "localhost":
            package = packages.get(address.path.rpartition("/")[2])
            path = PACKAGES / (package or "missing")
        else:
            path = folder / unquote(address.path).lstrip("/")
        if not path.is_file():
            route.fulfill(status=404)
        elif path.parent.name == "explorer" and path.suffix == ".html":
            # Some packages hold the same code unminified, which has another hash.
            body = re.sub(r' integrity="[^"]*"', "", path.read_text())
            route.fulfill(body=body, content_type="text/html")
        else:
            route.fulfill(path=path, headers={"Access-Control-Allow-Origin": "*"})

    tab.route(re.compile("^http"), answer)
    tab.goto("http://localhost/index.html")
    tab.get_by_role("link", name="asv explorer").click()


def test_a_kernels_name_stays_text_in_the_explorer(tab, cli):
    name, results = "<img src=x onerror=window.ran=1>", cli.folder / "results"
    place, m = record(5, kernel=name, stack={"gpu": name})
    ours = benchmarks_of("gemm", Spec(name, "", "", "", fingerprint="f"), [m.problem])
    Releases(results).add({place.point: None})
    store.add(results, place, [m])
    asv_files.write_results(results, place, ours, 0, edited=False)
    asv_files.add_to_listing(results, asv_files.listing_of(ours))
    assert cli("publish").returncode == 0
    open_the_explorer(tab, cli.folder / "site")
    expect(tab.locator(".benchmark-text", has_text=f"{name}: time").first).to_be_visible()
    tab.locator(".benchmark-plot").first.hover()
    expect(tab.locator(".tooltip-inner")).to_contain_text(name)
    tab.locator(".benchmark-container").first.click()
    expect(tab.locator("#graphdisplay-navigation a", has_text=name).first).to_be_attached()
    tab.locator("#graphdisplay-state-params .btn", has_text="gpu").first.hover()
    expect(tab.locator(".tooltip-inner", has_text=f"hardware: {name}")).to_be_visible()
    tab.get_by_role("link", name="Benchmark list").click()
    expect(tab.locator("#summarylist-body a", has_text=name).first).to_be_visible()
    assert (tab.locator("img[src=x]").count(), tab.evaluate("window.ran")) == (0, None)


def test_the_explorer_is_one_click_away_and_draws_a_graph(tab, committed):
    open_the_explorer(tab, committed)
    tab.locator("a[href$='numpy_strided.time_gemm']").first.click()
    # Each machine has a curve for each shape, and they are drawn in the order that they arrive.
    drawn = tab.wait_for_function(
        """() => {
            const series = $('#main-graph').data('plot')?.getData() ?? [];
            const curves = series.map(one => one.data).filter(points => points.length);
            return new Set(curves.map(points => points.length)).size > 1 && curves;
        }""",
        polling=200,
    ).json_value()
    expect(tab.locator("#main-graph canvas").first).to_be_visible()
    assert sorted(map(len, drawn)) == [7] * 5 + [34] * 5
    assert all(points[0][1] > 10 * points[-1][1] for points in drawn)


def test_without_the_internet_the_explorer_says_so_and_leads_back(tab, committed):
    open_the_explorer(tab, committed, packages={})
    tab.get_by_role("link", name="Back to the findings").click()
    expect(tab.locator("#answer .verdict")).to_be_visible()


def test_the_explorer_has_no_time_for_a_stored_wrong_result_and_does_not_blame_its_fix(committed):
    explorer, kernel = committed / "explorer", "cutlass_int4_f32scales"
    tags = json.loads((explorer / "index.json").read_text())["tags"]
    for series in ("time_gemm", "track_ratio"):
        (graph,) = explorer.glob(f"graphs/branch-cutlass/**/gemm.{kernel}.{series}.json")
        timed = [point for point, figures in json.loads(graph.read_text()) if any(figures or [])]
        assert timed == [tags[f"cutlass-{release}"] for release in ("3.5.1", "3.8.0", "4.2.0")]
    regressions = json.loads((explorer / "regressions.json").read_text())["regressions"]
    assert regressions and not [row for row in regressions if kernel in row[0]]
