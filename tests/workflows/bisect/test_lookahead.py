"""Builds ahead of a search, with compilers that wait until the test lets each one finish."""

import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from gemmbench.backends import registry
from gemmbench.model.measurement import Case
from gemmbench.model.problem import Problem
from gemmbench.stacks import builds
from gemmbench.stacks.catalog import Catalog
from gemmbench.worker import precompile
from gemmbench.worker.client import Options
from gemmbench.workflows.bisect import lookahead
from gemmbench.workflows.bisect.lookahead import LookAhead
from gemmbench.workflows.bisect.route import Route
from tests.repositories import Repo

# As ninja does, it runs the compiler in a process group of its own.
COMPILER = """#!/bin/bash
for word; do
    case $last in -o) touch "$word";; -MF) echo ": $root/include/cutlass/cutlass.h" >"$word";; esac
    case $word in -I*/include) root=${{root:-${{word:2:-8}}}};; esac
    last=$word
done
number=$(cat "${{root:-.}}/include/cutlass/cutlass.h")
set -m
(until [ -e {folder}/$number.go ]; do sleep 0.02; done) &
echo $! >{folder}/.$number && mv {folder}/.$number {folder}/$number.pid
wait -f $!
"""


class Compilers:
    def __init__(self, folder):
        self.folder, self.script, self.repo = folder, folder / "compile", Repo(folder / "repo")
        self.script.write_text(COMPILER.format(folder=folder))
        self.script.chmod(0o755)
        self.commits = [self.repo.commit({"include/cutlass/cutlass.h": str(n)}) for n in range(9)]

    def route(self, build=None):
        catalog = Catalog(self.folder)
        catalog.choose(str(self.repo.folder), build)
        return Route.between(catalog, *(catalog.point(self.commits[at]) for at in (0, -1)))

    def finish(self, *numbers):
        for number in numbers:
            (self.folder / f"{number}.go").touch()

    def become(self, running=(), frozen=()):
        deadline, due = time.monotonic() + 60, (set(running), set(frozen))
        while (seen := self._states()) != due and time.monotonic() < deadline:
            time.sleep(0.02)
        assert seen == due

    def _states(self):
        running, frozen = set(), set()
        for file in self.folder.glob("*.pid"):
            try:
                state = Path(f"/proc/{int(file.read_text())}/stat").read_text().split()[2]
            except OSError:
                continue
            if state != "Z":
                (frozen if state in "TD" else running).add(int(file.stem))
        return running, frozen


@pytest.fixture
def compilers(tmp_path, monkeypatch):
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MAX_JOBS", "3")
    return Compilers(tmp_path)


def test_idle_cores_build_the_likely_points_and_nothing_outlives_its_use(compilers, monkeypatch):
    monkeypatch.setattr(builds, "find_nvcc", lambda: str(compilers.script))
    monkeypatch.setattr(builds, "nvcc_version", lambda: "13.0.0")
    monkeypatch.setattr(lookahead, "find_gpu", lambda: SimpleNamespace(arch=80))
    case = Case(registry.builtin()["cutlass-simt"].spec, Problem.parse("128x128x128"))
    route = compilers.route()

    def want(needed, *likely):
        ahead.want(route, [route.points[needed]], [route.points[at] for at in likely])

    with pytest.raises(KeyboardInterrupt), LookAhead() as ahead:
        want(4)
        (stack,) = ahead.stacks(route, route.points[4])
        ahead.compile_for([case], Options("cuda"), probed=False)
        want(4, 2, 6, 1, 3, 5, 7)
        compilers.become(running=[4, 2, 6])
        compilers.finish(4, 2)
        compilers.become(running=[6, 1])  # the third core judges point 4
        assert precompile.builds_for([case], stack, 80, probed=False) == []
        with ahead.paused():
            compilers.become(frozen=[6, 1])
        want(6, 5, 7)
        compilers.become(running=[6, 5, 7])
        raise KeyboardInterrupt
    compilers.become()
    for point in (route.points[1], route.points[6]):  # to be stopped is not to fail
        assert precompile.build_failure(case, route.stack(point), 80) is None


def test_a_build_command_runs_on_both_ends_at_once_and_then_ahead(compilers, monkeypatch):
    monkeypatch.setattr(lookahead, "_SHORT_BUILD_SECONDS", 0)
    monkeypatch.setattr(lookahead.os, "times", lambda: [0] * 4)  # it keeps no core busy
    route = compilers.route(build=str(compilers.script))
    ends = [route.points[0], route.points[-1]]
    with LookAhead() as ahead:
        ahead.want(route, ends, [route.points[4]])
        compilers.become(running=[0, 8])  # and no more, until it is known how many cores one takes
        compilers.finish(0, 8)
        ahead.stacks(route, *ends)
        ahead.want(route, [route.points[4]], [route.points[2], route.points[6]])
        compilers.become(running=[4, 2, 6])
    compilers.become()
