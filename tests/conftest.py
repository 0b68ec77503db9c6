import gc
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch
from hypothesis import settings

from gemmbench.stacks.machine import find_gpu
from tests.promises.json_keys import require_promised_keys
from tests.repositories import Repo

ROOT = Path(__file__).parents[1]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)


def pytest_collection_modifyitems(config, items):
    gc.freeze()  # or each full collection would walk all of torch
    for item in items:
        if item.get_closest_marker("slow") and "slow" not in config.option.markexpr:
            item.add_marker(pytest.mark.skip(reason="slow: run it with -m slow"))
    if not (find_gpu() and torch.cuda.is_available()):
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs an NVIDIA GPU"))


def pytest_unconfigure():
    gc.unfreeze()  # or Triton would report its frozen objects as leaks


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    """A cache of the tests' own, unless GEMMBENCH_CACHE names a prepared one.

    CUTLASS's tags are looked for in an empty repository, so that no test goes to the real one.
    """
    with pytest.MonkeyPatch.context() as patch:
        if "GEMMBENCH_CACHE" not in os.environ:
            # One for all of xdist's workers, whose own folders lie side by side.
            own = tmp_path_factory.getbasetemp()
            shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
            patch.setenv("GEMMBENCH_CACHE", str(shared / "cache"))
        # Or each worker would compile its release's Python files again.
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        untagged = Repo(tmp_path_factory.mktemp("untagged"))
        patch.setenv("GEMMBENCH_CUTLASS_URL", str(untagged.folder))
        yield


def run_module(module, *arguments, cwd, **variables):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [sys.executable, "-m", module, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": path, **variables},
        capture_output=True,
        text=True,
        timeout=1800,
    )
    done.output = done.stdout + done.stderr
    return done


class Cli:
    """Runs gemmbench as a user would, in an empty folder."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *arguments, **variables):
        done = run_module("gemmbench", *arguments, cwd=self.folder, **variables)
        assert "Traceback" not in done.output, done.output
        if "--json" in arguments and done.returncode != 2:
            report = self.folder / arguments[arguments.index("--json") + 1]
            require_promised_keys(arguments[0], json.loads(report.read_text()))
        return done

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text))
        return name

    def check(self, *arguments, **variables):
        done = self("check", *arguments, "--json", "out.json", **variables)
        done.report = json.loads((self.folder / "out.json").read_text(), parse_constant=pytest.fail)
        done.rows = {row["kernel"]: row for row in done.report["results"]}
        return done


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)


@pytest.fixture(autouse=True)
def unwrapped_output(monkeypatch):
    """xdist sets a terminal's width, at which the sentences that tests look for would wrap."""
    monkeypatch.delenv("COLUMNS", raising=False)
