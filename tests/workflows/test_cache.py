import os
import subprocess
import sys
import time

import pytest

from gemmbench.cli.parser import parse
from gemmbench.stacks.cache import LEDGER
from gemmbench.support.errors import UsageError
from tests.conftest import ROOT

# In a process of its own, since one that has used the cache holds it until it exits.
RUN = """
import sys
from gemmbench.stacks.cache import cache_dir

for name in sys.argv[1:]:
    folder = cache_dir(*name.split("/"))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "data").write_bytes(bytes(10**5))
print(flush=True)
sys.stdin.read()
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def start_run(*names):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    run = subprocess.Popen([sys.executable, "-c", RUN, *names], cwd=ROOT, **pipes)
    run.stdout.readline()
    return run


def use(*names):
    start_run(*names).communicate()


def command(*words):
    arguments = parse(["cache", *words])
    return arguments.run(arguments, None)


def data_in(folder):
    return sorted(str(path.parent.relative_to(folder)) for path in folder.rglob("data"))


def test_only_what_has_gone_unused_is_pruned(root, capsys):
    use("overlays/old", "overlays/used-again", "anything/new")
    for note in (root / LEDGER / "overlays").iterdir():
        os.utime(note, (0, time.time() - 40 * 86400))
    use("overlays/used-again")
    assert command() == 0
    assert "holds 0.3 MB" in capsys.readouterr().out
    assert command("prune", "--dry-run") == 0
    assert "overlays/old\nWould remove 1 entry" in capsys.readouterr().out
    assert len(data_in(root)) == 3
    assert command("prune") == 0
    assert data_in(root) == ["anything/new", "overlays/used-again"]
    assert command("prune", "anything", "--older-than", "0") == 0
    assert data_in(root) == ["overlays/used-again"]
    with pytest.raises(UsageError, match="Did you mean overlays"):
        command("prune", "overlay")


def test_other_people_s_files_are_never_pruned(root, tmp_path, capsys):
    for folder in ("cache/notes", "cache/builds/theirs", "cache/triton", "outside"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "data").touch()
    (root / "trees").symlink_to(tmp_path / "outside")
    use("builds/ours", "builds/theirs", "triton", "searches", "trees/linked", "overlays/ours")
    (root / "overlays/ours/link").symlink_to(tmp_path / "outside")
    assert command("prune", "--older-than", "0") == 0
    assert data_in(root) == ["builds/theirs", "notes", "triton"]
    assert data_in(tmp_path / "outside") == [".", "linked"]
    assert "never pruned: builds/theirs, notes, trees, triton." in capsys.readouterr().out


def test_nothing_is_pruned_while_a_run_uses_the_cache(root):
    with start_run("overlays/busy") as run:
        assert command("prune", "--older-than", "0") == 3
        assert data_in(root) == ["overlays/busy"]
        run.kill()
    assert command("prune", "--older-than", "0") == 0
    assert data_in(root) == []


def test_a_cache_that_is_not_there_is_not_made(root):
    assert (command("list"), command("prune"), root.exists()) == (0, 0, False)
