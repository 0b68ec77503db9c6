"""How many workers a run on a GPU starts. The GPU is only described, and no worker is real."""

from types import SimpleNamespace

import pytest

from gemmbench.backends import registry
from gemmbench.judge import sequence
from gemmbench.judge.under_test import KernelUnderTest
from gemmbench.kernels.kernel import kernel
from gemmbench.model.measurement import Case
from gemmbench.stacks.stack import Stack
from gemmbench.timing import gpu_contention
from gemmbench.verdicts.speed import SpeedThreshold
from gemmbench.worker import precompile, protocol, runner
from gemmbench.worker.client import Options, Worker
from gemmbench.worker.runner import Runner
from gemmbench.workflows import paired
from gemmbench.workflows.paired import PairedRun, PairedWorkers
from tests.fake_workers import fake_workers

ON_GPU = Options("cuda")


@pytest.fixture
def host(tmp_path, monkeypatch):
    """16 cores and 80 GB. It has twenty Triton kernels to run, and notes the workers that end."""
    monkeypatch.setenv("GEMMBENCH_CACHE", str(tmp_path))
    for module in (runner, precompile):
        monkeypatch.setattr(module, "find_gpu", lambda: SimpleNamespace(arch=90, memory=80 * 2**30))
    for module in (paired, precompile):
        monkeypatch.setattr(module, "cores", lambda: 16)
    for query in ("other_users", "throttling"):
        monkeypatch.setattr(gpu_contention, query, lambda: "")
    specs = [made.spec for name, made in registry.builtin().items() if name[:7] == "triton-"]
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
    assert len(host.workers) == 16 + 1  # and one for slow set-ups, which these never start


def test_the_same_workers_compile_probe_and_time_a_comparison(host):
    pairs = list(map(PairedRun.of, host.cases))
    with Runner(Stack(), ON_GPU) as old, Runner(Stack(variables={"A": "1"}), ON_GPU) as new:
        workers = PairedWorkers(old, new)
        workers.judge(pairs)
        workers.time(pairs, SpeedThreshold.of("cuda", None, len(pairs)))
    assert all(pair.runs for pair in pairs)
    assert [count(host, kind) for kind in (protocol.Warm, protocol.Probe)] == [40, 40]
    assert len(host.workers) == 16


def test_one_kernels_layouts_compile_in_many_workers_and_only_once(host):
    case = next(case for case in host.cases if case.spec.name == "triton-bf16")
    for _ in range(2):
        with Runner(Stack(), ON_GPU) as measuring:
            measuring.probe_and_measure([case])
    parts = [request.part for request in host.asked if isinstance(request, protocol.WarmLayouts)]
    assert sorted(parts) == list(range(8))


def test_the_parts_of_a_warm_up_together_make_the_calls_of_the_probe():
    calls = []

    @kernel(dtype="float32")
    def gemm(a, b):
        calls.append([(t.shape, t.stride(), t.data_ptr() % 16) for t in (a, b)])
        return a @ b

    tested = KernelUnderTest(gemm, "cpu")
    sequence._probes(tested, [], None)["combined layouts"]()
    probed, calls[:] = sorted(calls), []
    for part in range(3):
        sequence.warm_layouts(tested, part, 3)
    assert sorted(calls) == probed != []


def test_the_fresh_workers_that_confirm_a_slowdown_start_together(host, monkeypatch):
    started, asked = {}, fake_workers(monkeypatch, lambda stack, _: 1 + len(stack.variables))
    monkeypatch.setattr(Worker, "launch", lambda worker: started.setdefault(worker, len(asked)))
    pair = PairedRun.of(host.cases[-1])
    with Runner(Stack(), ON_GPU) as old, Runner(Stack(variables={"A": "1"}), ON_GPU) as new:
        PairedWorkers(old, new).time([pair], SpeedThreshold.of("cuda", None, 1))
    assert (len(pair.runs), len(started), len(set(started.values()))) == (2, 2 + 2 * 5, 2)
