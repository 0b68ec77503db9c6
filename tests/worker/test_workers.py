import threading
from types import SimpleNamespace

from gemmbench.backends import registry
from gemmbench.model.measurement import Case
from gemmbench.model.problem import Problem
from gemmbench.stacks.stack import Stack
from gemmbench.worker.client import Options, Worker
from gemmbench.worker.protocol import Preload, Target, Warm
from gemmbench.worker.runner import Runner


def test_a_worker_whose_thread_ended_is_replaced_and_blames_no_kernel():
    def warm():
        return worker.ask(Target("numpy-contiguous"), Warm(Problem.parse("2x2x2"))).status

    with Worker(Stack(), Options("cpu")) as worker:
        thread = threading.Thread(target=warm)
        thread.start()
        thread.join()
        assert warm() == "pass"


def test_a_slow_set_up_is_done_in_the_worker_and_its_spares_at_once(monkeypatch):
    quick, slow = (
        Case(registry.builtin()[name].spec, Problem.parse("8x8x8"))
        for name in ("cutlass-bf16", "known-cutlass-python-right")
    )
    asked, together = [], threading.Barrier(3, timeout=60)

    def ask(_, target, request):
        together.wait()
        asked.append((target, type(request)))

    monkeypatch.setattr("gemmbench.worker.runner.find_gpu", lambda: SimpleNamespace(arch=90))
    monkeypatch.setattr(Worker, "launch", lambda _: None)
    monkeypatch.setattr(Worker, "ask", ask)
    with Runner(Stack(), Options("cuda")) as runner:
        runner.start_spares(2)
        runner.preload([quick])
        assert not asked
        runner.preload([quick, slow])
    assert asked == [(Target(slow.spec.name), Preload)] * 3


def test_spares_share_the_probes_and_then_stand_in_as_fresh_workers(cli):
    file = cli.write(
        "kernels.py",
        """
        import os, gemmbench

        for name in "ab":
            @gemmbench.kernel(dtype="float32", name=name)
            def gemm(a, b):
                raise gemmbench.Unsupported(str(os.getpid()))
        """,
    )
    with Runner(Stack(), Options("cpu", cli.folder / file)) as runner:
        runner.start_spares(1)
        first, second = (Case(spec, Problem.parse("2x2x2")) for spec in runner.specs)

        def process(outcome):
            return outcome.not_probed[0].split()[-1]

        probed = set(map(process, runner.probe_cases([first, second], recall=False).values()))
        runner.restart()
        assert len(probed) == 2
        assert process(runner.probe_cases([first], recall=False)["a"]) in probed
