import pytest
from playwright.sync_api import expect

from tests.browser import CHROMIUM, DESKTOP, chromium

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def tab():
    """One for all of a file's tests, since a new one costs seconds."""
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
    tab.set_viewport_size(DESKTOP)
    assert trouble == []
