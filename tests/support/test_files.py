from gemmbench.model.history import History
from gemmbench.report.site.folder import write_site
from gemmbench.support.files import scratch_folder


def test_publish_clears_what_a_killed_one_left_and_spares_a_running_one(tmp_path):
    (tmp_path / ".gemmbench-site").touch()
    with scratch_folder(tmp_path, ".building-") as running:
        (tmp_path / ".building-killed/explorer").mkdir(parents=True)
        write_site(tmp_path, History([], []), lambda folder: False)
        assert list(tmp_path.glob(".building-*")) == [running]
    assert not list(tmp_path.glob(".building-*"))
