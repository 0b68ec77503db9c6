"""CUTLASS's releases that exist only as git tags, from a repository of the tests' own."""

import shutil

import pytest

from gemmbench.stacks import git, lines, tags
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.install import fetch_for_another_host, stack_with
from gemmbench.stacks.lines import parse_point
from gemmbench.support.errors import NoSuchRelease, Unavailable
from gemmbench.workflows.nightly.following import lines_to_follow
from gemmbench.workflows.nightly.settings import Settings
from gemmbench.workflows.track import DEFAULT_RANGES
from tests.indexes import set_pip, write_wheel
from tests.projects import project_with
from tests.repositories import Repo

WHEELS = ("3.5.1.0", "3.6.0.0", "3.7.0.0", "3.8.0.0", "4.2.0.0")
TAGS = ("v2.9.0", "v3.8.0", "v3.9.2", "v4.1.0", "v4.10.0", "v4.7.0", "v4.11.0rc1", "nightly")
LAGGING = "#define CUTLASS_MAJOR 4\n#define CUTLASS_MINOR 0\n#define CUTLASS_PATCH 0\n"


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    repo = Repo(tmp_path_factory.mktemp("upstream"))
    repo.git("config", "uploadpack.allowFilter", "true")
    files = {"include/cutlass/version.h": LAGGING, "tools/util/include/u.h": "", "media/big": "x"}
    for month, tag in enumerate(TAGS, start=1):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GIT_COMMITTER_DATE", f"2025-{month:02}-15T12:00:00Z")
            repo.commit(files | {"include/cutlass/cutlass.h": tag})
            repo.git("tag", *["--annotate", "--message=Release"] * (tag == "v4.7.0"), tag)
    # So that a fetch of anything but the headers fails.
    blob = repo.git("rev-parse", "HEAD:media/big")
    (repo.folder / ".git/objects" / blob[:2] / blob[2:]).unlink()
    return repo.folder


@pytest.fixture(autouse=True)
def sources(upstream, tmp_path, monkeypatch):
    for version in WHEELS:
        write_wheel(tmp_path / "index", "nvidia_cutlass", version)
    set_pip(monkeypatch, no_index=1, find_links=tmp_path / "index")
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GEMMBENCH_CUTLASS_URL", upstream.as_uri())
    monkeypatch.setattr(tags, "_listings", {})


def releases(catalog, text):
    return " ".join(point.release for point in catalog.resolve(text))


def test_the_line_goes_on_through_its_tags_and_listing_fetches_nothing(tmp_path):
    catalog = Catalog(tmp_path)
    assert releases(catalog, "cutlass-3.8..") == "3.8.0 3.9.2 4.1.0 4.2.0 4.7.0 4.10.0"
    assert releases(catalog, DEFAULT_RANGES["cuda"]) == "3.5.1 3.6.0 3.7.0 3.8.0 4.10.0"
    assert not catalog.releases.unseen() and not tags.cached("cutlass")


@pytest.mark.parametrize("as_url", [True, False])
def test_a_tag_is_its_headers_alone_under_its_own_name(as_url, upstream, monkeypatch):
    monkeypatch.setenv("GEMMBENCH_CUTLASS_URL", upstream.as_uri() if as_url else str(upstream))
    stack = stack_with([parse_point("cutlass-4.7.0")])
    root = stack.cutlass
    assert sorted(path.name for path in root.glob("[!.]*")) == ["include", "tools"]
    assert (root / "include/cutlass/cutlass.h").read_text() == "v4.7.0"
    assert stack.environment("cpu")["CUTLASS_DIR"] == str(root)
    assert lines.get("cutlass").version_at(root) == "4.7.0"


@pytest.mark.parametrize("as_url", [True, False])
def test_a_tag_is_dated_by_the_day_it_was_made(as_url, upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMBENCH_CUTLASS_URL", upstream.as_uri() if as_url else str(upstream))
    Catalog(tmp_path).resolve("cutlass")
    dates = {point.release: str(day) for point, day in Catalog(tmp_path).releases.dates.items()}
    assert (dates["3.9.2"], dates["4.7.0"]) == ("2025-03-15", "2025-06-15")


def test_a_tag_whose_date_cannot_be_had_is_still_a_release(tmp_path, monkeypatch):
    listed = tags.listed("cutlass")
    monkeypatch.setattr(tags, "listed", lambda line: listed)
    monkeypatch.setenv("GEMMBENCH_CUTLASS_URL", (tmp_path / "gone").as_uri())
    assert releases(Catalog(tmp_path), "cutlass-4.7..") == "4.7.0 4.10.0"


def test_a_wheel_wins_over_a_tag_and_a_release_with_neither_is_none(tmp_path):
    fetch_for_another_host(parse_point("cutlass-3.8.0"), None)
    assert list(tmp_path.glob("cache/wheels/*3.8.0*")) and not tags.cached("cutlass")
    with pytest.raises(NoSuchRelease, match=r"cutlass-4\.2\.0, cutlass-4\.7\.0"):
        stack_with([parse_point("cutlass-4.5.0")])


def test_a_host_with_no_network_uses_a_tag_that_was_prepared(tmp_path, monkeypatch):
    fetch_for_another_host(point := parse_point("cutlass-4.1.0"), "3.12")
    shutil.copytree(tmp_path / "cache/tags", tmp_path / "host/tags")
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "host"))
    monkeypatch.setattr(tags, "_listings", {})
    monkeypatch.setattr(git, "within", pytest.fail)
    monkeypatch.setattr("gemmbench.stacks.index.listing_of", pytest.fail)
    catalog = Catalog(tmp_path)
    assert catalog.stack(catalog.resolve(str(point))).cutlass == tmp_path / f"host/tags/{point}"


def test_what_cannot_be_seen_is_said_and_is_no_wrong_call(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMBENCH_CUTLASS_URL", str(tmp_path / "gone"))
    project, doubts = project_with(tmp_path, uses=("cutlass",)), []
    (line,) = lines_to_follow(project, Settings(["cutlass"], [], {}), [], doubts)
    assert line.points[-1].release == "4.2.0"
    assert doubts == list(project.catalog.releases.unseen().values())
    assert "only as git tags could not be seen, such as any after cutlass-4.2.0" in doubts[0]
    for attempt in (project.resolve, lambda text: project.stack(parse_point(text))):
        with pytest.raises(Unavailable, match="gone cannot be reached") as raised:
            attempt("cutlass-4.7.0")
        assert not isinstance(raised.value, NoSuchRelease)


def test_an_empty_url_turns_the_tags_off(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMBENCH_CUTLASS_URL", "")
    catalog = Catalog(tmp_path)
    assert releases(catalog, "cutlass-3.8..") == "3.8.0 4.2.0" and not catalog.releases.unseen()
