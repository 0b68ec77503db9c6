import contextlib
import errno
import os
import resource
import shutil
from unittest.mock import Mock

import pytest

from gemmbench.cli import main
from gemmbench.model.faults import KernelRaised
from gemmbench.model.history import History
from gemmbench.report.site.folder import write_site
from gemmbench.stacks.cache import cache_dir
from gemmbench.support import disks, files
from gemmbench.support.files import scratch_folder
from gemmbench.worker.failures import outcome_of


def test_publish_clears_what_a_killed_one_left_and_spares_a_running_one(tmp_path):
    (tmp_path / ".gemmbench-site").touch()
    with scratch_folder(tmp_path, ".building-") as running:
        (tmp_path / ".building-killed/explorer").mkdir(parents=True)
        write_site(tmp_path, History([], []), lambda folder: False)
        assert list(tmp_path.glob(".building-*")) == [running]
    assert not list(tmp_path.glob(".building-*"))


@pytest.fixture
def no_room():
    """As on a full disk, a file opens and then its write fails."""

    @contextlib.contextmanager
    def limited():
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


def test_a_write_with_no_room_names_its_file_and_keeps_the_old_one(tmp_path, no_room):
    (path := tmp_path / "a.json").write_text("old")
    for write in (files.write_text, files.append_output):
        with pytest.raises(OSError) as caught, no_room():
            write(path, "new")
        assert caught.value.filename == str(path)
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == "old"


@pytest.mark.parametrize(
    ("error", "says"),
    [
        (OSError(errno.ENOSPC, "No space"), "gemmbench: /full/site: No space"),
        (OSError(errno.EDQUOT, "Quota", "from", None, "to"), "gemmbench: to: Quota"),
        (shutil.Error([("from", "to", "No space")]), "gemmbench: to: No space"),
    ],
)
def test_any_other_write_with_no_room_gets_a_path(monkeypatch, capsys, error, says):
    monkeypatch.setattr(disks, "_free_bytes", lambda path: 0 if "full" in path.parts else 2**40)
    monkeypatch.setattr(main, "_run", Mock(side_effect=error))
    monkeypatch.setattr(main.signal, "signal", Mock())
    assert main.main(["publish", "-o", "/full/site"]) == 2
    assert capsys.readouterr().err.strip() == says


def test_a_kernel_that_meets_a_full_disk_is_not_blamed():
    raised = KernelRaised()
    raised.__cause__ = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    outcome = outcome_of(raised, probing=False, device_is_lost=False)
    assert outcome.status == "skipped" and outcome.fault and str(cache_dir()) in outcome.reason


def test_a_report_is_written_through_a_link_as_to_a_redirected_stdout(tmp_path):
    (link := tmp_path / "stdout").symlink_to(tmp_path / "log")
    (tmp_path / "log").touch()
    files.write_output(link, "µs")
    assert link.is_symlink() and (tmp_path / "log").read_text() == "µs"
