import os
import signal

import pytest

from gemmbench.stacks import git
from gemmbench.stacks.git import GitError
from gemmbench.stacks.repository import Repository
from gemmbench.store import stored_listings
from gemmbench.workflows.nightly.commits import commit_results, worth_measuring
from tests.repositories import Repo

RESULT = "suite/results/gpu/ours@12ab-0123abcd.jsonl"


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")  # so git knows no one's name
    repo = Repo(tmp_path)
    repo.commit({"code.py": "", "suite/results/releases.jsonl": "", "suite/results/notes.md": ""})
    repo.results = tmp_path / "suite/results"
    (tmp_path / RESULT).parent.mkdir()
    (tmp_path / RESULT).write_text("{}")
    return repo


def test_only_results_are_committed_and_that_commit_is_no_point(repo):
    for name in ("code.py", "new.py", "suite/results/notes.md", "suite/results/releases.jsonl"):
        (repo.folder / name).write_text("edited")
    stored_listings.write(repo.results, "gpu", "0123456789abcdef.sass", "HGMMA")
    repo.git("add", "code.py")
    assert "committed as" in commit_results(repo.results, [])
    committed = repo.git("show", "--name-only", "--format=").split()
    listing = "suite/results/gpu/listings/0123456789abcdef.sass.gz"
    assert committed == [listing, RESULT, "suite/results/releases.jsonl"]
    assert repo.git("status", "--short") == "M  code.py\n M suite/results/notes.md\n?? new.py"
    assert commit_results(repo.results, []) == ""

    repo.commit({RESULT: "1"}, "Results and code")
    repo.commit({RESULT: "2"}, "Results by hand")
    line = Repository(str(repo.folder))
    kept = worth_measuring(line.points(), line, repo.results)
    assert [point.subject for point in kept] == ["Change", "Results and code"]


def test_a_commit_that_fails_leaves_the_index_as_it_was(repo):
    repo.git("config", "commit.gpgsign", "true")
    repo.git("config", "gpg.program", "false")
    before = repo.git("status", "--short")
    with pytest.raises(GitError):
        commit_results(repo.results, [])
    assert repo.git("status", "--short") == before


def test_nothing_is_committed_in_a_bisect_or_when_ignored_or_outside_git(repo, tmp_path_factory):
    head = repo.git("rev-parse", "HEAD")
    repo.git("bisect", "start")
    assert "not committed" in commit_results(repo.results, [])
    repo.git("bisect", "reset")
    (repo.folder / ".gitignore").write_text("results/")
    assert commit_results(repo.results, []) == ""
    assert commit_results(tmp_path_factory.mktemp("plain"), []) == ""
    assert repo.git("rev-parse", "HEAD") == head


def test_another_users_repository_is_an_error_with_its_remedy(repo, monkeypatch, capsys):
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    remedy = f"git config --global --add safe.directory {repo.folder}"
    with pytest.raises(GitError, match=remedy):
        commit_results(repo.results, [])
    assert git.maybe(repo.folder, "rev-parse", "HEAD") == ""
    assert remedy in capsys.readouterr().err


def test_a_commit_that_is_stopped_leaves_no_lock_and_the_next_one_is_whole(repo):
    hook = repo.folder / ".git/hooks/prepare-commit-msg"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\nsleep 0.1; kill -USR1 {os.getpid()}; sleep 30")
    hook.chmod(0o755)
    before = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        commit_results(repo.results, [])
    signal.signal(signal.SIGUSR1, before)
    hook.unlink()
    assert not list(repo.folder.glob(".git/*.lock"))
    assert "committed as" in commit_results(repo.results, [])
    assert repo.git("status", "--short") == ""
