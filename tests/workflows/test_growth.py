"""The parent's work grows in proportion to the number of shapes. It is counted, and not timed."""

import cProfile
import pstats

import pytest

from gemmbench.model.problem import parse_problems
from gemmbench.report import check as check_report
from gemmbench.report import comparison as comparison_report
from gemmbench.report import track as track_report
from gemmbench.report.setting_up import case_table
from gemmbench.support import processes
from gemmbench.verdicts.speed import SpeedThreshold
from gemmbench.workflows.check import check
from gemmbench.workflows.compare import compare, sides_of
from gemmbench.workflows.config import load_config
from gemmbench.workflows.context import context_of
from gemmbench.workflows.prepare import list_cases
from gemmbench.workflows.request import Request
from gemmbench.workflows.track import track
from tests.fake_workers import fake_workers
from tests.repositories import Repo

STEP = 15
KERNELS = "import gemmbench\n@gemmbench.kernel(shapes={})\ndef mine(a, b):\n    return a @ b\n"


def every_command(request):
    case_table(list_cases(request))
    check_report.for_terminal(check(request))
    context = context_of(request)
    comparison_report.for_terminal(compare(context, *sides_of(context, "installed", "A=1", ())))
    for _ in ("measuring", "resuming"):
        track_report.for_terminal(track(load_config(), request, "HEAD~1,HEAD", fresh=False))


@pytest.mark.parametrize("declared", [False, True], ids=["given", "declared"])
def test_no_command_does_work_for_each_pair_of_shapes(tmp_path, monkeypatch, declared):
    repo = Repo(tmp_path / "repo")
    repo.commit({})
    repo.commit({})
    fake_workers(monkeypatch)
    # It walks all of the host's processes, and git leaves none behind.
    monkeypatch.setattr(processes, "signal_session", lambda *_: None)
    monkeypatch.setattr(SpeedThreshold, "fewest_rounds", 3)  # it grows as a logarithm, on purpose

    def calls(count):
        (folder := tmp_path / str(count)).mkdir()
        monkeypatch.chdir(folder)
        shapes = [f"{count}x{n + 1}x8" for n in range(count)]
        (file := folder / "kernels.py").write_text(KERNELS.format(shapes if declared else ()))
        problems = () if declared else parse_problems(*shapes)
        request = Request(kernels_file=file, problems=problems, device="cpu", repo=str(repo.folder))
        with cProfile.Profile() as profile:
            every_command(request)
        # Waiting for git polls as often as the host's load makes it.
        return sum(
            count
            for *_, callers in pstats.Stats(profile).stats.values()
            for (file, *_), (count, *_) in callers.items()
            if not file.endswith(("subprocess.py", "selectors.py"))
        )

    _, one, two, three = map(calls, (2, STEP, 2 * STEP, 3 * STEP))  # the first warms the caches
    # One call for each pair of shapes would make this second difference 2·STEP².
    assert three - 2 * two + one < STEP**2
