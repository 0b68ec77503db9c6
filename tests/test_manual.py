"""The manual holds together: its links lead somewhere, and its commands are ones that parse."""

import re
import shlex

import pytest

from gemmbench.cli.parser import parse
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_each_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors_of(target)), f"{file}#{anchor}"


@each_page
def test_each_command_takes_its_options(page):
    for block in re.findall(r"```\w*\n(.*?)```", page.read_text(), re.DOTALL):
        for command in re.findall(r"^(?:\$ )?gemmbench (.+)", block, re.MULTILINE):
            parse(shlex.split(command, comments=True))


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_each_page_for_users_opens_with_a_command_and_its_output():
    lacking = [
        page.stem
        for page in ROOT.glob("docs/*.md")
        if not re.search(r"^(\$ gemmbench .+\n[^`]|> )", page.read_text()[:1200], re.MULTILINE)
    ]
    assert sorted(lacking) == ["architecture", "figures"]
