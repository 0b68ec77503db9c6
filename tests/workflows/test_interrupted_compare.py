import json
import os
import signal
import subprocess
import sys

import pytest

from gemmbench.model.measurement import Observed, Outcome, with_probes
from gemmbench.model.problem import parse_problems
from gemmbench.verdicts.compare import row_so_far, verdict_of
from gemmbench.verdicts.speed import SpeedThreshold
from gemmbench.workflows.compare import compare, sides_of
from gemmbench.workflows.comparing import Interrupted
from gemmbench.workflows.context import context_of
from gemmbench.workflows.request import Request
from tests.conftest import ROOT
from tests.fake_workers import fake_workers
from tests.promises.json_keys import require_promised_keys
from tests.workflows.test_track import is_gone, wait_for

LIMIT = SpeedThreshold.of("cuda", None, 4)
# The old side passes its probes. On the new, one kernel fails them and the next holds the run.
KERNELS = """
    import os, pathlib, time, gemmbench

    @gemmbench.kernel(dtype="float32", shapes="8x8x8")
    def broken(a, b):
        return a @ b + ("NEW" in os.environ)

    @gemmbench.kernel(dtype="float32", shapes="9x9x9")
    def held(a, b):
        if "NEW" in os.environ:
            pathlib.Path("worker").write_text(str(os.getpid()))
            time.sleep(1000)
        return a @ b
"""


def row(*ratios, old=None, new=None):
    judged = Observed(problem="8x8x8", measured_at="today")
    runs = [LIMIT.run([1.0] * 12, [ratio] * 12) for ratio in ratios]
    return row_so_far(old or judged, new or judged, runs, LIMIT, None)


def test_what_is_confirmed_stands_and_nothing_else_is_cleared():
    unjudged = Observed(problem="8x8x8")
    failed_probe = with_probes(unjudged, Outcome("fail", "It drops the tail of K."))
    rows = {
        ("same", "worse", False): row(1.5, 1.5),
        ("same", "same", False): row(1.0),
        ("same", "unclear", True): row(1.5),
        ("same", "skipped", True): row(),
        ("skipped", "skipped", True): row(old=unjudged, new=unjudged),
        ("worse", "skipped", True): row(old=unjudged, new=failed_probe),
    }
    assert [(r.accuracy.change, r.speed.change, r.unfinished) for r in rows.values()] == list(rows)
    assert verdict_of(list(rows.values())) == (
        "inconclusive",
        "interrupted with 4 of 6 cases unfinished, and 2 cases already worse",
    )
    assert verdict_of([row(1.0), row()])[0] == "inconclusive"


def test_an_interrupt_at_any_request_keeps_what_came_before_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    problems = parse_problems("8x8x8", "16x16x16")
    context = context_of(Request(("numpy-strided",), problems=problems, device="cpu"))
    sides = sides_of(context, "installed", "SLOW=1", ())

    def seconds(stack, problem):
        if len(asked) == stop_at:
            raise KeyboardInterrupt
        return 3e-3 if stack.variables and problem == problems[0] else 1e-3

    asked, stop_at, seen = fake_workers(monkeypatch, seconds), None, []
    assert compare(context, *sides).verdict[0] == "regressed"
    for stop_at in range(3, len(asked), 9):  # noqa: B007  (`seconds` reads it)
        asked.clear()
        with pytest.raises(Interrupted) as stopped:
            compare(context, *sides)
        assert stopped.value.so_far.verdict[0] == "inconclusive"
        rows = sorted(stopped.value.so_far.rows, key=lambda row: row.new.shape)
        seen.append(" ".join(row.speed.change for row in rows))
    assert list(dict.fromkeys(seen)) == ["skipped skipped", "unclear skipped", "unclear same"]


def test_a_cancelled_job_prints_and_saves_what_it_has(cli):
    command = [sys.executable, "-m", "gemmbench", "compare", "installed", "NEW=1", "--quick"]
    command += ["--kernels", cli.write("kernels.py", KERNELS), "--device=cpu"]
    command += ["--json=out.json", "--markdown=out.md"]
    variables = {**os.environ, "PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"}
    worker = cli.folder / "worker"
    with subprocess.Popen(
        command, cwd=cli.folder, env=variables, stdout=subprocess.PIPE, text=True
    ) as run:
        wait_for(lambda: run.poll() is not None or (worker.exists() and worker.read_text()))
        run.send_signal(signal.SIGTERM)
        run.send_signal(signal.SIGINT)
        printed = run.communicate()[0]
    report = json.loads((cli.folder / "out.json").read_text())
    require_promised_keys("compare", report)
    assert (run.returncode, report["verdict"]) == (3, "inconclusive")
    rows = [(row["kernel"], row["accuracy"]) for row in report["results"]]
    assert rows == [("broken", "worse"), ("held", "skipped")]
    for text in (printed, (cli.folder / "out.md").read_text()):
        assert "broken now fails a probe" in text
        assert "interrupted with 2 of 2 cases unfinished, and 1 case already worse" in text
    assert is_gone(worker.read_text())
