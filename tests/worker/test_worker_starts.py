"""How many workers a run on a GPU starts. The GPU is only described, and no worker is real."""

from types import SimpleNamespace

import pytest

from gemmbench.backends import registry
from gemmbench.model.measurement import Case
from gemmbench.stacks.stack import Stack
from gemmbench.timing import gpu_contention
from gemmbench.verdicts.speed import SpeedThreshold
from gemmbench.worker import precompile, protocol, runner
from gemmbench.worker.client import Options, Worker
from gemmbench.worker.runner import Runner
from gemmbench.workflows.paired import PairedRun, PairedWorkers
from tests.fake_workers import fake_workers

ON_GPU = Options("cuda")


@pytest.fixture
def host(tmp_path, monkeypatch):
    """16 cores and 80 GB. It has twenty Triton kernels to run, and notes the workers that end."""
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path))
    for module in (runner, precompile):
        monkeypatch.setattr(module, "find_gpu", lambda: SimpleNamespace(arch=90, memory=80 * 2**30))
    monkeypatch.setattr(precompile, "cores", lambda: 16)
    for query in ("other_users", "throttling"):
        monkeypatch.setattr(gpu_contention, query, lambda: "")
    specs = [kernel.spec for kernel in registry.builtin().values() if kernel.compiles_when_called]
    cases = [Case(spec, spec.default_problems("cuda")[0]) for spec in specs]
    host = SimpleNamespace(cases=[c for c in cases if not c.why_not("cuda")][:20], workers=set())
    host.asked = fake_workers(monkeypatch)
    monkeypatch.setattr(Worker, "close", lambda worker: host.workers.add(worker))
    return host


def count(host, kind):
    return sum(isinstance(request, kind) for request in host.asked)


def test_one_set_of_workers_compiles_and_probes_a_point(host):
    with Runner(Stack(), ON_GPU) as measuring:
        assert all(m.samples for m in measuring.probe_and_measure(host.cases))
    assert [count(host, kind) for kind in (protocol.Warm, protocol.Probe)] == [20, 20]
    assert len(host.workers) == 13 + 1  # and one for slow set-ups, which these never start


def test_the_same_workers_compile_probe_and_time_a_comparison(host):
    pairs = list(map(PairedRun.of, host.cases))
    with Runner(Stack(), ON_GPU) as old, Runner(Stack(variables={"A": "1"}), ON_GPU) as new:
        workers = PairedWorkers(old, new)
        workers.judge(pairs)
        workers.time(pairs, SpeedThreshold.of("cuda", None, len(pairs)))
    assert all(pair.runs for pair in pairs)
    assert [count(host, kind) for kind in (protocol.Warm, protocol.Probe)] == [40, 40]
    assert len(host.workers) == 12
