import json

import pytest

from gemmbench import store
from gemmbench.errors import UsageError
from gemmbench.report.site import write_site
from tests.conftest import ROOT
from tests.histories import record


def publish(folder, *records):
    write_site(folder, store.History(list(records), []), lambda explorer: False)
    return (folder / "index.html").read_text()


def test_users_text_stays_text(tmp_path):
    page = publish(tmp_path, record(5, kernel="<b>mine", status="fail", reason='"><script>'))
    assert "<script>" not in page and "<b>mine" not in page
    assert "&lt;b&gt;mine is wrong from cutlass-3.5.0" in page


def test_only_a_folder_that_it_made_is_replaced(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(UsageError, match="left alone"):
        publish(tmp_path)
    assert (tmp_path / "index.html").read_text() == "mine"
    publish(tmp_path / "site")
    (tmp_path / "site/CNAME").write_text("mine")
    assert "cutlass on gpu" in publish(tmp_path / "site", record(5))
    assert (tmp_path / "site/CNAME").read_text() == "mine"


def test_the_committed_results_publish_with_no_network_and_raise_no_alarm(cli):
    assert cli("publish", "--results", ROOT / "results", PIP_NO_INDEX="1").returncode == 0
    assert json.loads((cli.folder / "site/findings.json").read_text())["findings"] == []
    assert "faster in numpy-2.3.0" in (cli.folder / "site/index.html").read_text()
    graphs = (cli.folder / "site/explorer/graphs").glob("branch-numpy/**/*strided.time_gemm.json")
    assert [len(json.loads(graph.read_text())) for graph in graphs] == [7]
