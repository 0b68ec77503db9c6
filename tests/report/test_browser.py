"""The site in headless Chromium, which reaches nothing but files."""

import json
import re
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect

from gemmbench.model.history import History
from gemmbench.model.measurement import WORST_ERROR
from gemmbench.model.point import Point
from gemmbench.report.site import write_site
from gemmbench.stacks.stack import installed_point
from tests.browser import CHROMIUM, DESKTOP, PHONE, chromium
from tests.conftest import ROOT, Cli
from tests.histories import WRONG, record

pytestmark = pytest.mark.xdist_group("browser")
expect.set_options(timeout=60_000)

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
def tab():
    """One for all tests, since a new one costs seconds."""
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH: run .ci/install-browser")
    with chromium() as browser:
        yield browser.new_page(offline=True, viewport=DESKTOP)


@pytest.fixture
def page(tab):
    trouble = []

    def crashed(error):
        trouble.append(error.message)

    def logged(line):
        # The page's own policy refuses every request, and a refusal is logged as an error.
        if line.type == "error":
            trouble.append(line.text)

    tab.on("pageerror", crashed)
    tab.on("console", logged)
    yield tab
    tab.remove_listener("pageerror", crashed)
    tab.remove_listener("console", logged)
    tab.goto("about:blank")
    tab.set_viewport_size(DESKTOP)
    assert trouble == []


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    cli = Cli(tmp_path_factory.mktemp("committed"))
    done = cli("publish", "--results", ROOT / "results", PIP_NO_INDEX="1")
    assert done.returncode == 0 and "Warning" not in done.output
    return cli.folder / "site"


def site(folder, records):
    write_site(folder, History(records, []), lambda explorer: False)
    return (folder / "index.html").as_uri()


def about(value):
    return pytest.approx(value, rel=0.01)


def traces(plot):
    expect(plot.locator(".scatterlayer .trace").first).to_be_attached()
    return plot.evaluate("plot => plot.data")


def test_a_findings_link_opens_its_evidence_and_graphs(page, tmp_path):
    errors = {5: 2e-3, 6: 1.05, 8: 2e-3}
    history = [
        record(
            minor,
            kernel=f"gemm-{number}",
            errors={"relative": error + (error > 1) * number, "budget": 8e-3},
            status="fail" if error > 1 else "pass",
            seconds=2e-3,
            log=f"log of {number}",
        )
        for minor, error in errors.items()
        for number in range(10)
    ]
    address = site(tmp_path, history)
    least = json.loads((tmp_path / "findings.json").read_text())["findings"][-1]
    page.goto(f"{address}#{least['id']}")
    finding = page.locator(f"[id='{least['id']}']")
    expect(finding.locator("summary")).to_be_in_viewport()
    for text in (least["bisect"], "log of 0", "python 3.12"):
        expect(finding.get_by_text(text)).to_be_visible()
    error, time, ratio = (finding.locator(".plot").nth(index) for index in range(3))
    assert [trace["y"] for trace in traces(error)] == [[8e-3] * 3, [2e-3, 1.05, 2e-3], [1.05]]
    assert error.evaluate("plot => plot.layout.yaxis.type") == "log"
    line, crosses = traces(time)
    assert line["y"] == [about(2000), None, about(2000)] and crosses["x"] == [1]
    assert 0 < line["error_y"]["array"][0] < 20
    assert traces(ratio)[0]["y"] == [about(2), None, about(2)]


def test_choosing_a_kernel_and_a_problem_draws_them_and_each_machine_apart(page, tmp_path):
    cases = [("a", "8x8x8", 1e-3), ("b", "8x8x8", 2e-3), ("b", "4x4x4", 3e-3)]
    history = [
        record(minor, kernel=kernel, problem=problem, seconds=seconds, noise=0, claim=kernel)
        for minor in (5, 6)
        for kernel, problem, seconds in cases
    ]
    history += [record(6, kernel="broken", problem="8x8x8", seconds=1e-6, **WRONG)]
    history += [record(5, error=0), record(6, status="fail", error=WORST_ERROR)]
    history += [record(7, status="crashed", errors={}, samples=[], control_samples=[])]
    page.goto(site(tmp_path, [*history, record(7, kernel="b", machine="other")]))
    line = page.locator(".line", has_text="cutlass on gpu")
    line.locator(".graphs").scroll_into_view_if_needed()
    off_the_scale = line.locator(".plot").first.locator(".annotation-text")
    expect(off_the_scale).to_have_text(["failed", "not finite", "exact"])
    line.get_by_role("button", name="b", exact=True).click()
    expect(line.locator(".controls strong")).to_have_text("b")
    assert traces(line.locator(".plot").nth(1))[0]["y"] == [2000, 2000]
    line.get_by_label("Problem").select_option("4x4x4")
    assert traces(line.locator(".plot").nth(1))[0]["y"] == [3000, 3000]
    tradeoff = page.locator(".tradeoff")
    tradeoff.scroll_into_view_if_needed()
    drawn = {trace["name"]: trace["y"] for trace in traces(tradeoff.locator(".plot"))}
    assert drawn == {"a": [1.024e-6], "b": [5.12e-7]}


def test_users_text_stays_text(page, tmp_path):
    text = "</script><a href='https://example.com'>\"mine\"</a><img src=x>"
    points = [Point("mine@", (i,), f"<b>{i}" * 10, text) for i in range(2)]
    fields = dict.fromkeys(("machine", "reason", "log", "claim"), text)
    fields |= {"curve": {text: text}, "stack": {text: text}}
    history = [
        record(i, point=point, kernel=text + name, **fields, **(WRONG if i and not name else {}))
        for i, point in enumerate(points)
        for name in ("", "2", "3")
    ]
    page.goto(site(tmp_path, history))
    page.locator(".finding summary").click()
    expect(page.locator(".sentence strong").first).to_have_text(text)
    expect(page.locator(".finding .xtick text").first).to_have_text("<b>0<b>0<b")
    page.locator(".tradeoff").scroll_into_view_if_needed()
    expect(page.locator(".tradeoff .legendtext")).to_have_text(text)
    assert page.locator("img, b, svg a, a[href*='example.com']").count() == 0


@pytest.mark.parametrize("screen", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_the_committed_int4_fault_is_on_the_first_screen(page, committed, screen):
    page.set_viewport_size(screen)
    page.goto((committed / "index.html").as_uri())
    fault = page.locator(".sentence", has_text="cutlass-int4-f32scales is wrong from cutlass-3.6.0")
    expect(fault.first).to_contain_text("Fixed in cutlass-3.8.0.")
    expect(fault.first).to_be_in_viewport(ratio=1)


def test_the_committed_results_fit_a_phone(page, committed):
    page.set_viewport_size(PHONE)
    page.goto((committed / "index.html").as_uri())
    page.locator(".line .graphs").first.scroll_into_view_if_needed()
    assert traces(page.locator(".line .plot").first)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.get_by_role("link", name="asv explorer").click()
    expect(page.get_by_text("needs a web server")).to_be_visible()


def test_the_committed_numpy_line_has_its_speed_up_and_no_false_alarm(committed):
    findings = json.loads((committed / "findings.json").read_text())["findings"]
    assert [row for row in findings if row["line"] == "numpy"] == []
    assert "faster in numpy-2.3.0" in (committed / "index.html").read_text()


def open_the_explorer(tab, folder):
    if not PACKAGES.is_dir():
        pytest.skip("needs the explorer's npm packages: run .ci/install-browser")

    def answer(route):
        address = urlsplit(route.request.url)
        if address.hostname != "localhost":
            package = FROM_PACKAGES.get(address.path.rpartition("/")[2])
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
    name = "<img src=x onerror=window.ran=1>"
    kernels = f"import gemmbench; gemmbench.kernel(name={name!r})(lambda a, b: a @ b)"
    options = ("--kernels", cli.write("kernels.py", kernels), "--shapes=8x8x8", "--device=cpu")
    assert cli("track", installed_point("numpy"), *options, "--quick").returncode == 0
    open_the_explorer(tab, cli.folder / "site")
    expect(tab.locator(".benchmark-text", has_text=f"{name}: time").first).to_be_visible()
    tab.locator(".benchmark-plot").first.hover()
    expect(tab.locator(".tooltip-inner")).to_contain_text(name)
    tab.locator(".benchmark-container").first.click()
    expect(tab.locator("#graphdisplay-navigation a", has_text=name).first).to_be_attached()
    assert (tab.locator("img[src=x]").count(), tab.evaluate("window.ran")) == (0, None)


def test_the_explorer_is_one_click_away_and_draws_a_graph(tab, committed):
    open_the_explorer(tab, committed)
    tab.locator("a[href$='numpy_strided.time_gemm']").first.click()
    drawn = tab.wait_for_function(
        "() => $('#main-graph').data('plot')?.getData().find(one => one.data.length)?.data",
        polling=200,
    ).json_value()
    expect(tab.locator("#main-graph canvas").first).to_be_visible()
    seconds = [value for _, value in drawn]
    assert len(seconds) == 7 and seconds[0] > 10 * seconds[-1]
