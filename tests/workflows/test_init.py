import json

import pytest

from gemmbench.report.setting_up import new_suite_text
from gemmbench.support.errors import UsageError
from gemmbench.workflows.init import init


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_nothing_is_overwritten_and_a_second_run_changes_nothing(tmp_path):
    for name in ("gemm_kernels.py", ".gitignore", "benchmarks/train.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    said = new_suite_text(init(tmp_path))
    after = contents(tmp_path)
    assert before.items() < after.items()
    assert not (tmp_path / "example_gemm.py").exists()
    assert "Add to .gitignore: /.asv/" in said
    # asv would import, and so run, the user's script.
    config = json.loads((tmp_path / "asv.conf.json").read_text())
    assert config["benchmark_dir"] == "gemm_benchmarks"
    assert not any(init(tmp_path).written.values())
    assert contents(tmp_path) == after


def test_a_suite_in_a_subfolder_has_its_workflow_at_the_top(tmp_path):
    top = tmp_path / 'My "Repo"'
    (top / ".git").mkdir(parents=True)
    init(top / "perf/gemms")
    assert json.loads((top / "perf/gemms/asv.conf.json").read_text())["project"] == "my-repo"
    workflow = (top / ".github/workflows/gemmbench-perf-gemms.yml").read_text()
    assert 'SUITE: "perf/gemms"' in workflow


@pytest.mark.parametrize(
    ("name", "says"),
    [("asv.conf.json", "another asv suite.*gemmbench init"), (".github", "is not a folder")],
)
def test_a_refusal_writes_nothing(tmp_path, name, says):
    (tmp_path / name).write_text("{}")
    with pytest.raises(UsageError, match=says):
        init(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.gpu
def test_the_example_passes_on_a_gpu(cli):
    cli("init", ".")
    done = cli.check("--kernels", "gemm_kernels.py", "--shapes", "999x1001x1003")
    assert (done.returncode, done.rows["my_gemm"]["bits"]) == (0, 23)
