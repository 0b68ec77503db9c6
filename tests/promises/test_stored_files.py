"""Files that the first release stored open whole. format1/ was written by that release."""

import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import torch

from gemmbench import store
from gemmbench.backends import tiles
from gemmbench.stacks.machine import machine_name
from tests.promises.json_keys import require_promised_keys
from tests.repositories import Repo

FORMAT1 = Path(__file__).with_name("format1")
ACCEPTED = "1b642c0a53a0"
NIGHTLY_MACHINE = "intel-xeon-2.60ghz-model-106"
FINDINGS = {
    "c93b14f91d82": ("cutlass-int4-f32scales", "broke", "cutlass-3.6.0", "cutlass-3.8.0"),
    "461af68fa19c": ("cutlass-fp8-int4-lookup", "broke", "cutlass-3.7.0", "cutlass-3.8.0"),
    "a6aacc4503ca": ("triton-tf32x3", "slower", "triton-3.6.0", None),
    "b71084c3b018": ("triton-tf32", "slower", "triton-3.6.0", None),
    "2f5ee3144ec9": ("known-cutlass-python-right", "slower", "cutlass-3.7.0", "cutlass-4.2.0"),
    "bd6e7e86fb1d": ("known-cutlass-python-right", "slower", "cutlass-3.8.0", "cutlass-4.2.0"),
}


def published(cli, results):
    done = cli("publish", "--results", results, PIP_NO_INDEX="1")
    assert (done.returncode, "Warning" in done.output) == (0, False), done.output
    report = json.loads((cli.folder / "site/findings.json").read_text())
    require_promised_keys("findings", report)
    keys = ("kernel", "change", "first_bad", "fixed_in")
    return {row["id"]: tuple(row[key] for key in keys) for row in report["findings"]}


def test_every_stored_figure_is_read_and_survives_being_stored_again(tmp_path):
    for results in (FORMAT1 / "releases", FORMAT1 / "nightly/results"):
        history = store.read_all(results)
        assert not history.damage
        for place, measurement in history.records:
            store.add(tmp_path, place, [measurement])
        for path in results.glob("*/*.jsonl"):
            copy = tmp_path / path.relative_to(results)
            old, new = (list(map(json.loads, p.read_text().splitlines())) for p in (path, copy))
            assert [{key: b[key] for key in a} for a, b in zip(old, new, strict=True)] == old


def test_findings_keep_their_ids(cli):
    results = shutil.copytree(FORMAT1 / "releases", cli.folder / "results")
    assert FINDINGS.items() <= published(cli, results).items()


def test_a_nights_results_open_with_no_repository(cli):
    results = shutil.copytree(FORMAT1 / "nightly/results", cli.folder / "results")
    assert published(cli, results)[ACCEPTED] == ("mine", "broke", "ours@372d583c82", None)


def test_an_accepted_finding_stays_accepted_and_the_ledger_is_only_added_to(cli):
    repo, here = Repo(cli.folder), machine_name("cpu")
    with (FORMAT1 / "nightly/repository.fast-export").open() as history:
        subprocess.run(["git", "fast-import", "--quiet"], cwd=cli.folder, stdin=history, check=True)
    repo.git("reset", "--hard")
    # A finding belongs to one machine, so the files are made this machine's.
    for path in filter(Path.is_file, (FORMAT1 / "nightly").rglob("*.json*")):
        name = str(path.relative_to(FORMAT1 / "nightly")).replace(NIGHTLY_MACHINE, here)
        (cli.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (cli.folder / name).write_text(path.read_text().replace(NIGHTLY_MACHINE, here))
    ledger = cli.folder / f"results/nightly-{here}.jsonl"
    before = ledger.read_text()
    done = cli("nightly", "--device=cpu", "--json", "night.out.json", GITHUB_STEP_SUMMARY="")
    assert (done.returncode, "Warning" in done.output) == (0, False), done.output
    (alarm,) = json.loads((cli.folder / "night.out.json").read_text())["alarms"]
    assert (alarm["state"], alarm["note"]) == ("accepted", "bfloat16 is enough here")
    assert ledger.read_text().startswith(before)


def test_a_bisect_report_still_runs_and_is_known_for_a_report(cli):
    report = cli.folder / "report"
    with zipfile.ZipFile(FORMAT1 / "bisect-report.zip") as attached:
        attached.extractall(report)
    assert json.loads((report / "stacks.json").read_text())["schema"] == 1
    assert torch.load(report / "inputs.pt")["format"] == 1
    done = subprocess.run([sys.executable, report / "reproduce.py"], capture_output=True, text=True)
    assert "0 of 2304 elements out of budget" in done.stdout
    # Any other folder with files in it is refused, with exit code 2.
    assert cli("bisect", "numpy-2.3.0", "numpy-2.3.0", "-o", report).returncode == 3


def test_a_table_of_tiles_is_read_and_written_back_unchanged(tmp_path, monkeypatch):
    path = shutil.copy(FORMAT1 / "tiles.json", tmp_path / "tiles.json")
    monkeypatch.setattr(tiles, "TABLE_PATH", path)
    tiles.save(tiles.table.__wrapped__())
    assert json.loads(path.read_text()) == json.loads((FORMAT1 / "tiles.json").read_text())
