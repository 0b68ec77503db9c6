from dataclasses import replace

import pytest

from gemmbench.stacks import catalog as catalog_module
from gemmbench.stacks.branches import side_branches
from gemmbench.stacks.catalog import Catalog
from gemmbench.stacks.lines import parse_point
from gemmbench.stacks.repository import Repository
from gemmbench.stacks.stack import Stack
from gemmbench.support.errors import Unavailable, UsageError
from tests.repositories import Repo

HEADER = "include/cutlass/cutlass.h"


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "my kernels")


def catalog_of(source, folder, build=None):
    catalog = Catalog(folder / "results")
    catalog.choose(str(source), build)
    return catalog


def test_a_range_means_what_git_means(repo, tmp_path):
    commits = [repo.commit({"n": str(n)}, f"Number {n}") for n in range(5)]
    catalog = catalog_of(repo.folder, tmp_path)
    points = catalog.resolve(f"{commits[1]}..HEAD")
    assert [point.commit for point in points] == commits[2:]
    assert [point.subject for point in points] == ["Number 2", "Number 3", "Number 4"]
    assert catalog.resolve("my-kernels@")[2:] == points == catalog.resolve("my-kernels@HEAD~3..")
    assert catalog.point(str(points[0])) == points[0]


def test_a_repository_with_no_commits_is_a_line_with_no_points(repo, tmp_path):
    assert catalog_of(repo.folder, tmp_path).resolve("my-kernels@") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mian", "Did you mean main"),
        ("--output=x", "not a commit"),
        ("other@main", "No repository is named other"),
        ("cutlas-3.5.1", "Did you mean cutlass"),
    ],
)
def test_a_mistyped_name_is_explained(repo, tmp_path, text, message):
    repo.commit({})
    with pytest.raises(UsageError, match=message):
        catalog_of(repo.folder, tmp_path).resolve(text)


def test_a_tree_has_its_submodules_and_leaves_the_repository_alone(repo, tmp_path):
    library = Repo(tmp_path / "library")
    old, _ = (library.commit({HEADER: text}) for text in ("old", "new"))
    repo.git("submodule", "add", library.folder, "third_party/cutlass")
    repo.git("-C", "third_party/cutlass", "checkout", old)
    first = repo.commit({"kept.txt": "a", ".gitattributes": "kept.txt export-ignore"})
    repo.git("-C", "third_party/cutlass", "checkout", "main")
    repo.commit({})
    (repo.folder / "kept.txt").write_text("uncommitted")
    before = repo.snapshot()
    for source in (repo.folder, repo.folder.as_uri()):
        catalog = catalog_of(source, tmp_path)
        stacks = [catalog.stack([catalog.point(name)]) for name in (first, "HEAD")]
        assert [(stack.cutlass / HEADER).read_text() for stack in stacks] == ["old", "new"]
        assert (stacks[0].trees[0].folder / "kept.txt").read_text() == "a"
    assert repo.snapshot() == before


def test_a_release_with_no_wheel_comes_from_its_tag(repo, tmp_path, monkeypatch):
    def no_wheel(points, python=None, device=None):
        if list(points):
            raise Unavailable("no wheel")
        return Stack()

    monkeypatch.setattr(catalog_module, "stack_with", no_wheel)
    repo.commit({HEADER: "tagged", "docs/large.html": ""})
    repo.git("tag", "--annotate", "--message=Release", "v4.3.0")
    repo.commit({HEADER: "later"})
    catalog = catalog_of(repo.folder, tmp_path)
    assert catalog.resolve("cutlass-4.3", refresh=False) == [parse_point("cutlass-4.3.0")]
    root = catalog.stack([parse_point("cutlass-4.3.0")]).cutlass
    assert (root / HEADER).read_text() == "tagged"
    assert not (root / "docs").exists()
    assert catalog.point("HEAD").line == "cutlass@"


def test_a_build_runs_once_in_a_copy_and_its_failure_costs_one_point(repo, tmp_path):
    bad, good = repo.commit({}), repo.commit({"source": "x = 1"})
    count = tmp_path / "count"
    command = f'cp source "$GEMMBENCH_TARGET/made.py" && echo >> {count}'
    catalog = catalog_of(repo.folder, tmp_path, command)
    for _ in range(2):
        paths = catalog.stack([catalog.point(good)]).trees[0].paths
        assert (paths[0] / "made.py").read_text() == "x = 1"
    assert count.read_text() == "\n"
    with pytest.raises(Unavailable, match="its build failed: cp"):
        catalog.stack([catalog.point(bad)])


def test_a_path_follows_a_merged_branch_only_where_it_must(repo):
    root = repo.commit({})
    repo.git("checkout", "-b", "side")
    side = [repo.commit({"side": str(n)}) for n in range(2)]
    repo.git("checkout", "main")
    main = repo.commit({"main": ""})
    repo.git("merge", "--no-edit", "side")
    git = Repository(str(repo.folder))
    merge = git.point("HEAD")
    assert git.path(git.point(root), merge) == list(map(git.point, (root, main, "HEAD")))
    assert git.path(git.point(side[0]), merge) == list(map(git.point, (*side, "HEAD")))


@pytest.mark.parametrize(
    "remote", ["git@example.com:team/k.git", "https://user:secret@example.com/team/k"]
)
def test_a_commit_links_to_its_page_without_a_password(repo, remote):
    commit = repo.commit({})
    repo.git("remote", "add", "origin", remote)
    assert (
        Repository(str(repo.folder))
        .point("HEAD")
        .url.endswith(f"//example.com/team/k/commit/{commit}")
    )


def test_an_amended_commit_leaves_the_line_and_can_still_be_named(repo, tmp_path):
    catalog = catalog_of(repo.folder, tmp_path)
    kept, dropped = (catalog.point(repo.commit({"n": text})) for text in "01")
    repo.git("commit", "--amend", "--message=Amended")
    points, line = [kept, dropped, catalog.point("HEAD")], f"my-kernels~{dropped.release}@"
    assert side_branches(catalog.default, points) == [(line, [dropped], True)]
    assert catalog.point(str(replace(dropped, line=line))) == dropped
    repo.git("branch", "feature", dropped.commit)
    assert side_branches(catalog.default, points) == [(line, [dropped], False)]


def test_a_commit_that_the_clone_lacks_is_abandoned_only_if_another_took_its_place(repo, tmp_path):
    catalog = catalog_of(repo.folder, tmp_path)
    first, tip = (catalog.point(repo.commit({"n": text})) for text in "01")
    replaced = replace(tip, commit="a" * 40)
    newer = replace(tip, commit="b" * 40, version=(tip.version[0] + 1,))
    (branch,) = side_branches(catalog.default, [first, replaced])
    assert (branch.points, branch.abandoned) == ([replaced], True)
    assert side_branches(catalog.default, [first, newer]) == []
    assert side_branches(catalog.default, [replaced]) == []


@pytest.mark.parametrize(
    ("repositories", "says"),
    [
        (["a"], '{"NAME": "PATH"}'),
        ({"ours": 3}, "the repository ours is a path or URL"),
        ({"ours": ""}, "length >= 1"),
        ({"ours": {"branch": "main"}}, "missing required field `url`"),
        ({"ours": {"url": ".", "brunch": "main"}}, "unknown field `brunch`"),
    ],
)
def test_a_bad_list_of_repositories_says_what_is_wrong(repositories, says, tmp_path):
    catalog = Catalog(tmp_path, {"gemmbench": {"repositories": repositories}})
    with pytest.raises(UsageError, match=says):
        catalog.library("ours@")
