"""The search over real repositories, with a file's text standing in for a measurement."""

import random
import subprocess
from types import SimpleNamespace

import pytest

from gemmbench.stacks.catalog import Catalog
from gemmbench.workflows.bisect.journal import Journal
from gemmbench.workflows.bisect.lookahead import LookAhead
from gemmbench.workflows.bisect.route import Route
from gemmbench.workflows.bisect.trials import Tried
from gemmbench.workflows.bisect.walk import Walk
from tests.repositories import Repo


class Reading:
    followed = SimpleNamespace(of_speed=False, kind="broke")

    def __init__(self, file="state", chance=1.0, stop_after=None, seed=0):
        self.file, self.chance, self.stop_after = file, chance, stop_after
        self.draw, self.asked = random.Random(seed), []

    def at(self, make, repeats=1):
        if len(self.asked) == self.stop_after:
            raise KeyboardInterrupt
        stack = make()
        self.asked.append(stack.points[0].commit)
        mark = (stack.trees[0].folder / self.file).read_text()
        missed = mark == "bad" and all(self.draw.random() > self.chance for _ in range(repeats))
        return Tried("good" if missed else mark, mark)


@pytest.fixture
def repo(tmp_path):
    return Repo(tmp_path / "repo")


def grow(repo, *states):
    return [repo.commit({"state": state}, f"Number {n}") for n, state in enumerate(states)]


def find(repo, old, new, trials=None, journal=None):
    catalog = Catalog(repo.folder.parent)
    catalog.choose(str(repo.folder), None)
    route = Route.between(catalog, catalog.point(old), catalog.point(new))
    with LookAhead() as ahead:
        return Walk(trials or Reading(), journal or Journal(random.random()), ahead).find(route)


def test_a_fault_planted_among_200_commits_takes_at_most_12_points(repo):
    states = ["good"] * 99 + ["unknown"] + ["good"] * 37 + ["bad"] * 63
    script = "".join(
        f"commit refs/heads/main\ncommitter test <test@example.invalid> {n} +0000\ndata 0\n"
        f"M 644 inline state\ndata {len(state)}\n{state}\n"
        for n, state in enumerate(states)
    )
    subprocess.run(["git", "fast-import", "--quiet"], cwd=repo.folder, input=script, text=True)
    commits = repo.git("rev-list", "--reverse", "main").split()
    found = find(repo, commits[0], commits[-1], trials := Reading())
    assert [found.before.commit, found.after.commit] == commits[136:138]
    assert commits[99] in trials.asked and len({*trials.asked, commits[0], commits[-1]}) <= 12


def test_commits_that_do_not_build_can_hide_the_boundary(repo):
    commits = grow(repo, "good", "good", "unknown", "unknown", "bad", "bad")
    found = find(repo, commits[0], commits[-1])
    assert [p.commit for p in (found.before, *found.hidden, found.after)] == commits[1:5]


def test_on_diverged_branches_the_merge_base_says_which_one_changed(repo):
    base = grow(repo, "bad", "bad")[-1]
    on_main = grow(repo, "bad", "good", "good")
    repo.git("checkout", "-b", "side", base)
    repo.commit({"other": ""})
    found = find(repo, "main", "side", trials := Reading())
    assert trials.asked[0] == base
    assert (found.before.commit, found.after.commit, found.backwards) == (*on_main[:2], True)


def test_it_goes_into_the_branch_that_a_merge_brought(repo):
    (root,) = grow(repo, "good")
    repo.git("checkout", "-b", "side")
    side = grow(repo, "good", "bad", "bad")
    repo.git("checkout", "main")
    repo.commit({"other": ""})
    repo.git("merge", "--no-edit", "side")
    found = find(repo, root, repo.commit({}))
    assert [found.before.commit, found.after.commit] == side[:2]


def test_it_goes_into_a_submodule_that_the_culprit_only_moves(repo, tmp_path):
    inner = grow(library := Repo(tmp_path / "library"), "good", "good", "good", "bad", "bad")
    repo.git("submodule", "add", library.folder, "lib")
    repo.git("-C", "lib", "checkout", inner[0])
    first, unrelated = repo.commit({}), repo.commit({"other": ""})
    repo.git("-C", "lib", "checkout", inner[-1])
    bump = repo.commit({})
    found = find(repo, first, repo.commit({}), Reading("lib/state"))
    assert [found.before.commit, found.after.commit] == inner[2:4]
    assert [(path, a.commit, b.commit) for path, a, b in found.through] == [
        ("lib", unrelated, bump)
    ]


def test_a_fault_that_shows_half_the_time_is_still_found(repo):
    commits = grow(repo, *["good"] * 3, *["bad"] * 13)
    for seed in range(6):
        found = find(repo, commits[0], commits[-1], Reading(chance=0.5, seed=seed))
        assert found.after.commit == commits[3]


def test_an_interrupted_search_resumes(repo):
    commits = grow(repo, *["good"] * 3, *["bad"] * 13)
    with pytest.raises(KeyboardInterrupt):
        find(repo, commits[0], commits[-1], stopped := Reading(stop_after=1), Journal(repo.folder))
    found = find(repo, commits[0], commits[-1], resumed := Reading(), Journal(repo.folder))
    assert found.after.commit == commits[3]
    assert stopped.asked[0] not in resumed.asked
